"""A small policy and scenario to vary."""

from longrun import Kind, Longrun, Route, bearer_token
from longrun.simulation import Habits, Scenario, Traffic


def policy(limits=(), *, kind=None, route=None, store="memory://", **settings):
    routes = [
        Route("POST /work", Kind("work", **{"max_running": 100, **(kind or {})}), **route or {})
    ]
    settings.setdefault("identify", bearer_token({}))
    return Longrun(store, routes=routes, limits=limits, **settings)


def scenario(rate="10/minute", *, duration=600, faults=(), workers=2, habits=None, **traffic):
    traffic.setdefault("seconds", (0.1, 20))
    clients = Traffic("test", rate, habits=Habits(**habits or {}), **traffic)
    return Scenario("test", duration, clients, faults=faults, workers=workers)
