"""A FastAPI app that takes orders, and that app under longrun."""

import itertools
from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from benchmarks.apps.workload import RATE, Decorator, service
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


def under_longrun(store: Store) -> FastAPI:
    async def work(number: int) -> int:
        return number

    app, routes = shop(work), [Route("POST /orders", Kind("order", max_running=500))]
    app.add_middleware(LongrunMiddleware, service(store, routes=routes, limits=[Limit(RATE)]))
    return app
