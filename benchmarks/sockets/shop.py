"""A FastAPI app that takes orders, and that app under longrun."""

import itertools
from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from benchmarks.harness.processes import served_store
from benchmarks.workload import RATE, Decorator, service
from longrun import Limit, Route
from longrun.asgi import LongrunMiddleware


class Item(BaseModel):
    sku: str
    count: int


class Order(BaseModel):
    customer: str
    items: list[Item]


def shop(
    work: Callable[[int], Awaitable[int]], decorate: Decorator = lambda handler: handler
) -> FastAPI:
    app, numbers = FastAPI(), itertools.count()

    async def orders(request: Request, order: Order) -> JSONResponse:
        return JSONResponse({"order": await work(next(numbers)), "customer": order.customer})

    app.post("/orders")(decorate(orders))
    return app


def under_longrun() -> FastAPI:
    async def work(number: int) -> int:
        return number

    app = shop(work)
    longrun = service(served_store(), routes=[Route("POST /orders")], limits=[Limit(RATE)])
    app.add_middleware(LongrunMiddleware, longrun=longrun)
    return app
