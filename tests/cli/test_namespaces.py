from longrun import Jobs, Kind
from tests.cli.conftest import one_line


def test_a_mistyped_namespace_gets_an_error_that_lists_the_stores_own(longrun, shared_store_url):
    for namespace in ("billing", "shipping"):
        with Jobs(shared_store_url, namespace=namespace) as jobs:
            jobs.run(Kind("report"), dict)

    line = one_line(longrun("jobs", "--store", shared_store_url, "--namespace", "biling"))
    assert [name in line for name in ("biling", "billing", "shipping")] == [True] * 3
    assert b"report" in longrun("jobs", "--store", shared_store_url, "--namespace", "billing").out
