"""A database gets new functions only if `REVISION` has risen."""

import re
from hashlib import sha256

from longrun.stores.postgres.schema import REVISION, ddl

# Never change the line of a revision that has been released.
DIGESTS = {1: "2f5ce4d93cbd583a"}


def test_the_sql_is_that_of_its_revision():
    words = re.sub("--.*", "", ddl()).split()
    digest = sha256(" ".join(words).encode()).hexdigest()[:16]
    assert DIGESTS.get(REVISION) == digest, (
        f"the SQL has changed: raise REVISION if {REVISION} is released, and enter {digest} above"
    )
