"""longrun against the glue that it replaces, on one uvicorn worker each."""

from contextlib import ExitStack

from benchmarks import queues
from benchmarks.harness.bench import REDIS, Bench, Experiment
from benchmarks.harness.processes import uvicorn
from benchmarks.harness.results import Ratio, Result
from benchmarks.sockets import glue, shop
from benchmarks.sockets.wrk import Load, load, require_replay

_GLUE = {"the glue, 5 ms polls": glue.polling_often, "the glue, 25 ms polls": glue.polling_seldom}


def against_the_glue(bench: Bench, store: str) -> list[Result]:
    rounds, seconds = bench.size((5, 2), quick=(1, 1))
    with ExitStack() as stack:
        servers = {"longrun": stack.enter_context(uvicorn(shop.under_longrun, store))}
        for name, app in _GLUE.items():
            own_store = bench.new_store(REDIS)
            stack.enter_context(queues.worker("taskiq", own_store))
            servers[name] = stack.enter_context(uvicorn(app, own_store))
        for server in servers.values():
            require_replay(server)
            load(server, seconds=1)
        loads: dict[str, list[Load]] = {name: [] for name in servers}
        for number in range(rounds):
            for name in list(servers)[:: -1 if number % 2 else 1]:
                loads[name].append(load(servers[name], seconds))

    rates = {name: [it.per_second for it in runs] for name, runs in loads.items()}
    tails = {name: [it.p99 for it in runs] for name, runs in loads.items()}
    return [
        Ratio("wrk, requests", REDIS, "per second", rates.pop("longrun"), rates, {}, 3),
        Ratio("wrk, 99th percentile", REDIS, "seconds", tails.pop("longrun"), tails, {}, 3),
    ]


ROWS = [Experiment("wrk on FastAPI, against the glue", REDIS, against_the_glue)]
