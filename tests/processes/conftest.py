import pytest

from tests.processes.deployment import Deployment
from tests.processes.redis_proxy import RedisProxy

pytest.register_assert_rewrite("tests.processes.outage")


@pytest.fixture
def deploy(tmp_path):
    """Makes the test's deployment, given a store's URL."""
    made = []

    def make(store):
        made.append(Deployment(tmp_path, store))
        return made[-1]

    yield make
    for deployment in made:
        with deployment:
            for worker in deployment.workers:
                print(worker.output)  # pytest shows it if the test failed.


@pytest.fixture
def site(shared_store_url, deploy):
    return deploy(shared_store_url)


@pytest.fixture
def proxy(redis_server, redis_url):
    with RedisProxy(redis_server.port) as proxy:
        yield proxy
