"""An app as a place where other workers' jobs may go on."""

import logging
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from longrun.core.claim import Claim
from longrun.core.errors import ConfigError
from longrun.core.policy import Kind
from longrun.engine.resuming.attempts import Assignment
from longrun.engine.resuming.requests import Brief
from longrun.http.capture import Capture
from longrun.http.flow import trace_of
from longrun.http.framework import Framework
from longrun.http.replay import Replay
from longrun.http.request import Request, Site
from longrun.http.router import NO_PLAN
from longrun.http.routes import Route
from longrun.http.sealing import Seal, WrongSecret, check_secrets
from longrun.http.stored_request import StoredRequest, unseal
from longrun.runtime.base import Runtime

logger = logging.getLogger("longrun")


class Entrance(Protocol):
    """An adapter's way into the app, for a request that no server sent."""

    @property
    def runtime(self) -> Runtime: ...

    @property
    def capture(self) -> type[Capture]: ...

    def front(self, site: Site) -> Any:
        """The outermost layer that can be reached."""

    def note_origins(self) -> None:
        """From now on, have each request show what it was at that layer."""

    def requests(self, site: Site, stored: StoredRequest) -> list[Request]:
        """For `site.app`, which is that layer: each form in which it may have got the request."""


class AppStation(Struct, eq=False):
    _host: Any
    _entrance: Entrance

    def __post_init__(self) -> None:
        if any(it.kind.resumable for it in self._host.routes):
            self._entrance.note_origins()

    @property
    def runtime(self) -> Runtime:
        return self._entrance.runtime

    def kind_of(self, claim: Claim) -> Kind | None:
        kinds = (it.kind for it in self._host.routes if it.kind.name == claim.kind)
        return next(kinds, None) if claim.route else None

    async def assign(self, claim: Claim, brief: Brief) -> Assignment | None:
        host, entrance = self._host, self._entrance
        if not host.is_ready:
            host.prepare()
        try:
            stored, body = await unseal(self.runtime, host.site.seal, brief, claim.id)
        except WrongSecret:
            logger.warning("Job %s is left to others: no secret here opens its request", claim.id)
            return None
        plan = host.plan(stored.method, stored.path) or NO_PLAN
        route = plan.route
        if plan.settle:  # Several marks share this path, as an admin's actions do.
            route = next((it for it in host.routes if it.name == claim.route), None)
        if not route or route.kind.name != claim.kind or not host.has_handler_for(route):
            return None
        front = entrance.front(host.site)
        outside = replace(host.site, app=front, job_app=front, framework=Framework())

        def ways(replay: Replay) -> list[Capture]:
            requests = entrance.requests(outside, stored)
            return [host.flow.stand_in(it, replay, entrance.capture) for it in requests]

        replay = Replay(host, host.engine, route, stored, body, ways)
        return Assignment(route.kind, replay, plan.pools, trace_of(stored.headers.get))


def seal_for(
    routes: tuple[Route, ...], given: tuple[bytes, ...], framework: Framework
) -> Seal | None:
    for route in routes:
        if route.kind.resumable:
            own = [it for it in framework.secrets() if it] or None
            if secrets := given or check_secrets(own, "the app's SECRET_KEY"):
                return Seal(secrets)
            raise ConfigError(
                f"the route '{route.name}' is resumable, so its requests are stored, credentials "
                "and all: pass Longrun(secret=...) a long random text that all workers share"
            )
    return None
