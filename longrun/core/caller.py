"""Who is calling."""

from hashlib import blake2s

from longrun.core.errors import ConfigError


def digest(secret: str) -> str:
    """What stores hold in place of a secret."""
    return blake2s(secret.encode("utf-8", "surrogatepass")).hexdigest()[:32]


def identifier(setting: str, value: object) -> str:
    """Text, or a database id as text. Other objects' `str` may not tell two of them apart."""
    if isinstance(value, str):
        if value and (value.isascii() or value.encode(errors="ignore").decode() == value):
            return str.__str__(value)
    elif type(value) is int or type(value).__name__ == "UUID":
        return str(value)
    raise ConfigError(
        f"{setting} must be non-empty text, an int or a UUID; this {type(value).__name__} is not"
    )


class Caller:
    """An account, and the credential with which it called. An account may have many."""

    __slots__ = ("account", "credential", "credential_digest", "state", "user")

    def __init__(
        self,
        account: str | int,
        credential: str | int | None = None,
        user: str | int | None = None,
        *,
        state: str = "",
    ) -> None:
        self.user = None if user is None else identifier("user", user)
        self.state = state
        self.account = identifier("account", account)
        self.credential = None if credential in (None, "") else identifier("credential", credential)
        self.credential_digest = (
            digest(f"{len(self.account)}:{self.account}{self.credential}")
            if self.credential
            else ""
        )

    def __repr__(self) -> str:
        return f"Caller({self.account!r}{', <credential>' if self.credential else ''})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Caller):
            return NotImplemented
        return (self.account, self.credential) == (other.account, other.credential)

    def __hash__(self) -> int:
        return hash((self.account, self.credential))
