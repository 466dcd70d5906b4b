import random
from datetime import UTC, datetime

from longrun.http.rate_limits import iso_time


def test_a_time_reads_as_datetime_writes_it():
    edges = [0, 59, 60, 3599, 3600, 86399, 86400, 1835395199, 1835395200]
    for seconds in edges + random.Random(1).sample(range(1 << 37), 500):
        assert iso_time(seconds).decode() == f"{datetime.fromtimestamp(seconds, UTC):%FT%TZ}"
