"""The spellings of a URL for Sentinel, each reduced to a plain URL and what Sentinel adds."""

from urllib.parse import unquote, urlsplit

from longrun.core.errors import ConfigError

_USUAL_PORT = 26379
_FORM = "'redis+sentinel://user:password@host1:26379,host2:26379/service/0'"


def as_plain(scheme: str, rest: str) -> tuple[str, str]:
    """What follows `://` in a plain URL with the same login and options, and the sentinels."""
    first, *others = rest.rstrip(";").split(f";{scheme}://")  # Celery gives each its own URL.
    parts = [urlsplit("//" + it.replace("[", "%5B").replace("]", "%5D")) for it in (first, *others)]
    hosts = unquote(",".join(it.netloc.rpartition("@")[2] for it in parts))
    login, at, _ = parts[0].netloc.rpartition("@")
    service, _, db = parts[0].path.strip("/").partition("/")
    if service.isdecimal() and not db:
        service, db = "", service
    if "#" in rest or "@" in service:
        raise _malformed()
    query = "&".join([f"master_name={service}", *(it.query for it in parts)])
    return f"{login}{at}service/{db}?{query}", hosts


def addresses_in(hosts: str) -> list[tuple[str, int]]:
    try:
        parts = [urlsplit(f"//{host.strip()}") for host in hosts.split(",")]
        addresses = [(it.hostname or "", it.port or _USUAL_PORT) for it in parts]
    except ValueError:  # Its text may hold a piece of the password.
        raise _malformed() from None
    if not all(host for host, _ in addresses):
        raise _malformed()
    return addresses


def _malformed() -> ConfigError:
    return ConfigError(
        f"the Sentinel URL is malformed: write {_FORM}, with special characters of the password "
        "percent-encoded"
    )
