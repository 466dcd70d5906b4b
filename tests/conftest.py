"""An empty store of each kind, by its URL."""

import pytest
from hypothesis import HealthCheck, settings

from tests.support.postgres_server import PostgresServer
from tests.support.redis_servers import RedisServer, redis_cluster

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

EMPTY_EVERY_TABLE = """DO $$ DECLARE name text; BEGIN
    FOR name IN SELECT tablename FROM pg_tables
        WHERE schemaname = 'longrun' AND tablename <> 'format'
    LOOP EXECUTE format('DELETE FROM longrun.%I', name); END LOOP;
END $$"""


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def cluster_nodes(tmp_path_factory):
    with redis_cluster(tmp_path_factory.mktemp("cluster")) as nodes:
        yield nodes


@pytest.fixture(scope="session")
def postgres_server():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def memory_url():
    return "memory://"


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/longrun.db"


@pytest.fixture
def postgres_url(postgres_server):
    postgres_server.admin(EMPTY_EVERY_TABLE)
    return postgres_server.url


@pytest.fixture
def redis_url(redis_server):
    redis_server.admin("FLUSHALL")
    yield redis_server.url
    count_immortal = """
        local count = 0
        for _, key in ipairs(redis.call('KEYS', '*')) do
            if redis.call('PTTL', key) == -1 then count = count + 1 end
        end
        return count"""
    assert redis_server.admin("EVAL", count_immortal, 0) == 0, "a key was left without an expiry"


@pytest.fixture
def cluster_url(cluster_nodes):
    for node in cluster_nodes:
        node.admin("FLUSHALL")
    return f"redis+cluster://127.0.0.1:{cluster_nodes[0].port}"


@pytest.fixture(params=["memory", "sqlite", "redis", "postgres"])
def store_url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture(params=["sqlite", "redis", "postgres"])
def shared_store_url(request):
    """A store that several processes can use."""
    return request.getfixturevalue(f"{request.param}_url")
