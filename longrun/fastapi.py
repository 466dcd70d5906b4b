"""longrun for FastAPI: `install`, and callers by the app's own login."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, get_args, get_origin

from fastapi import Depends, FastAPI, Response, params
from fastapi import Request as FastAPIRequest
from fastapi.middleware.asyncexitstack import AsyncExitStackMiddleware
from fastapi.routing import APIRoute
from starlette.middleware.exceptions import ExceptionMiddleware

from longrun import Caller, ConfigError, Longrun, Request, starlette
from longrun.frameworks.layers import layers_of
from longrun.frameworks.probe import answer_of
from longrun.http.identity import Identify, UserAccounts
from longrun.openapi import add_to_fastapi

__all__ = ["from_dependency", "install"]

_FOUND = "longrun.found"  # In the scope: a list for the caller.


def install(app: FastAPI, lr: Longrun, *, outside: Sequence[Any] = ()) -> None:
    """Put longrun in an app and its OpenAPI document. See `longrun.starlette.install`."""
    if not isinstance(app, FastAPI):
        raise ConfigError(f"app must be a FastAPI app, not a {type(app).__name__}")
    starlette.install(app, lr, outside=outside)
    add_to_fastapi(app, lr)


def from_dependency(
    dependency: Any, *, account: Callable[[Any], Any], user: Callable[[Any], Any] | None = None
) -> Identify:
    """Know callers by a dependency of the app's. If it raises, the app's own answer is sent.

    Args:
        dependency: A function, a `Depends` or `Security` of one, or an `Annotated` with that.
            It runs on polls too, so it cannot take a path parameter or a body.
        account: Gives the account of what the dependency returns, or `None` for a stranger.
        user: Gives the member of that account, whose jobs and keys are then theirs alone.
    """
    if not callable(account) or not (user is None or callable(user)):
        raise ConfigError("account and user must be functions, such as lambda user: user.id")
    return _FromDependency(_as_depends(dependency), account, user)


def _as_depends(dependency: Any) -> Any:
    given = get_args(dependency)[::-1] if get_origin(dependency) is Annotated else [dependency]
    for it in given:
        if isinstance(it, params.Depends) and it.dependency is not None:
            return it
    if given != [dependency] or not callable(dependency):
        raise ConfigError(f"dependency must be a function such as get_user, not {dependency!r}")
    return Depends(dependency)


class _FromDependency:
    def __init__(
        self, depends: Any, account: Callable[[Any], Any], user: Callable[[Any], Any] | None
    ) -> None:
        accounts = UserAccounts("from_dependency", account if user else None, shared=user is None)

        # Not async, and before any `yield` is closed, since reading a user may ask a database.
        def endpoint(request: FastAPIRequest, found: Any = depends) -> Response:
            caller = None if found is None else accounts.caller_of(found, (user or account)(found))
            request.scope[_FOUND].append(caller)
            return Response(status_code=204)

        self._endpoint = endpoint

    async def __call__(self, request: Request) -> Caller | None:
        app = _app_of(request)
        # On the app, so that it goes when the app does.
        routes = vars(app.state).setdefault("longrun_logins", {})
        if self not in routes:
            routes[self] = APIRoute("/", self._endpoint, dependency_overrides_provider=app)
        pages = {
            key: it for key, it in app.exception_handlers.items() if key not in (500, Exception)
        }
        login = ExceptionMiddleware(AsyncExitStackMiddleware(routes[self].app), pages)
        found: list[Caller | None] = []
        own = {"app": app, "router": app.router, "route": routes[self], "path_params": {}}
        answer = await answer_of(login, request, {**own, _FOUND: found})
        if answer.status != 204 or not found:
            raise answer
        return found[0]


def _app_of(request: Request) -> FastAPI:
    for app in (*layers_of(request.site.app), request.native.get("app")):
        if isinstance(app, FastAPI):
            return app
    raise ConfigError("from_dependency needs a FastAPI app: call install(app, lr)")
