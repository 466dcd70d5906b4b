import traceback

import pytest

from longrun import StoreMisconfigured
from longrun.stores import open_store
from longrun.stores.postgres.url import connection_parameters

USUAL = {"user": "ann", "password": "pw", "host": "db", "port": "5433", "dbname": "shop"}


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("ann:pw@db:5433/shop", USUAL),
        ("ann:pw@db:5433/shop?", USUAL),
        ("/shop?user=ann&password=pw&host=db&port=5433", USUAL),
        ("ann:p%40%2Fw@db:5433/shop", USUAL | {"password": "p@/w"}),
        ("ann:p@s/s#w?o:r+d%@db:5433/shop", USUAL | {"password": "p@s/s#w?o:r+d%"}),
        ("ann@azure:pw@db:5433/shop", USUAL | {"user": "ann@azure"}),
        ("db:5433/shop?user=a@b&password=p+w", USUAL | {"user": "a@b", "password": "p+w"}),
        ("", {}),
        ("a:1,[::1]:2/shop", {"host": "a,::1", "port": "1,2", "dbname": "shop"}),
        ("?host=a:1&host=[::1]:2&host=c", {"host": "a,::1,c", "port": "1,2,"}),
        ("?host=a:1,b:2", {"host": "a,b", "port": "1,2"}),
        ("?host=a,b&port=1,2", {"host": "a,b", "port": "1,2"}),
        ("?host=::1", {"host": "::1"}),
        ("%2Frun%2Fpostgresql/shop", {"host": "/run/postgresql", "dbname": "shop"}),
        ("?host=/cloudsql/a:b:c", {"host": "/cloudsql/a:b:c"}),
        ("?options=-c+a%3D1%20-c%20b=2", {"options": "-c a=1 -c b=2"}),
        ("?ssl=verify-full&prepared_statement_cache_size=0", {"sslmode": "verify-full"}),
        ("?ssl=True&conn_max_age=60&currentSchema=app&pgbouncer=true", {"sslmode": "require"}),
        ("?supa=base-pooler.x&workaround=supabase-pooler.vercel&socket_timeout=5", {}),
        ("?encoding=utf8&charset=utf8&search_path=app&direct_tls=true", {}),
        ("?unix_sock=/cloudsql/a:b:c/.s.PGSQL.5433", {"host": "/cloudsql/a:b:c", "port": "5433"}),
        ("?sslmode=no-verify&sslaccept=accept_invalid_certs", {"sslmode": "require"}),
        ("?sslaccept=strict&sslrootcert=ca", {"sslmode": "verify-full", "sslrootcert": "ca"}),
        ("?sslmode=verify-full&ssl=true", {"sslmode": "verify-full"}),
        ("?ssl=true&sslmode=verify-full", {"sslmode": "verify-full"}),
        ("?sslmode=verify-ful&ssl=true", {"sslmode": "verify-ful"}),
        ("?sslrootcert=/ca.pem&keepalives=1", {"sslrootcert": "/ca.pem", "keepalives": "1"}),
    ],
)
def test_a_url_is_read_as_its_own_library_reads_it(url, expected):
    assert connection_parameters(f"postgresql://{url}") == expected


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("ann:hunter2@db:port/shop", "port"),
        ("ann:hunter2/shop", "port"),
        ("ann:hunter2@db:99999/shop", "port"),
        ("ann:hunter2@[::1/shop", "malformed"),
        ("ann:hunter2@db/%zz", "malformed"),
        ("ann:hunter2\0@db", "malformed"),
        ("ann:hunter2\udcff@db", "malformed"),
        ("db?password=hunter2%00", "malformed"),
        ("ann:hunter2@db?sslmod=require", "'sslmod'"),
        ("ann:?hunter2=x@db", "option"),
        ("db?password=a&hunter2", "option"),
    ],
)
def test_a_wrong_url_names_the_cause_and_never_the_password(url, cause):
    with pytest.raises(StoreMisconfigured, match=cause) as caught:
        open_store(f"postgresql://{url}")
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
