"""A FastAPI app that takes orders, and that app under longrun."""

import itertools
from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.types import ASGIApp

from benchmarks.apps.workload import QUOTA, RATE, Decorator, service
from benchmarks.floors.flows import KeyedRequests
from benchmarks.harness import Store
from longrun import Kind, Limit, Route
from longrun.asgi import LongrunMiddleware


class Item(BaseModel):
    sku: str
    count: int


class Order(BaseModel):
    customer: str
    items: list[Item]


def shop(work: Callable[[int], Awaitable[int]], decorate: Decorator = lambda it: it) -> FastAPI:
    app, numbers = FastAPI(), itertools.count()

    async def orders(request: Request, order: Order) -> JSONResponse:
        return JSONResponse({"order": await work(next(numbers)), "customer": order.customer})

    app.post("/orders")(decorate(orders))
    return app


async def _work(number: int) -> int:
    return number


def under_longrun(store: Store) -> FastAPI:
    app, routes = shop(_work), [Route("POST /orders", Kind("order", max_running=500))]
    app.add_middleware(LongrunMiddleware, service(store, routes=routes, limits=[Limit(RATE)]))
    return app


def under_floor(store: Store) -> ASGIApp:
    """Its limit is one `DECR`."""
    keyed = KeyedRequests(shop(_work), store)

    async def limited(scope, receive, send):
        async def send_figures(message):
            if "headers" in message:
                message["headers"].append((b"x-ratelimit-remaining", b"%d" % (QUOTA + spent)))
            await send(message)

        spent = await keyed.ledger.ask("DECR", "bucket") if scope["type"] == "http" else 0
        await keyed(scope, receive, send_figures)

    return limited
