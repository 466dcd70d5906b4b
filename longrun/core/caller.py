"""Who is calling."""

from hashlib import blake2s

from longrun.core.errors import ConfigError

_USER_MARK = "u"  # No hex digit, so a user's digest is told from a credential's.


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
    """Who sent a request.

    Args:
        account: The unit of quota. Unless a user is named, its credentials share jobs and keys.
        credential: What the caller presented, such as a token. An account may have many.
        user: A member of the account, whose jobs and keys are then theirs alone.
        state: What else an answer may depend on, such as a digest of the session. Requests
            without a key join each other only if it is the same.
    """

    __slots__ = ("account", "credential", "credential_digest", "owner", "state", "user")

    def __init__(
        self,
        account: str | int,
        credential: str | int | None = None,
        user: str | int | None = None,
        *,
        state: str = "",
    ) -> None:
        self.account = identifier("account", account)
        self.credential = None if credential in (None, "") else identifier("credential", credential)
        self.user = None if user is None else identifier("user", user)
        self.state = state
        scope = f"{len(self.account)}:{self.account}"
        of_user = _USER_MARK + digest(f"user {scope}{self.user}") if self.user else ""
        self.credential_digest = digest(scope + self.credential) if self.credential else of_user
        self.owner = of_user or self.credential_digest

    def may_see(self, owner: str) -> bool:
        """Whether a job of the caller's account, with this `owner`, is open to the caller."""
        return owner == self.owner or not (self.user or owner.startswith(_USER_MARK))

    def __repr__(self) -> str:
        user = f", user={self.user!r}" if self.user else ""
        return f"Caller({self.account!r}{', <credential>' if self.credential else ''}{user})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Caller):
            return NotImplemented
        return self._parts() == other._parts()

    def __hash__(self) -> int:
        return hash(self._parts())

    def _parts(self) -> tuple[str | None, ...]:
        return self.account, self.credential, self.user
