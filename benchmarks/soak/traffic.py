"""A steady mix of what callers do, from accounts that come and go."""

import asyncio
import itertools
import time
from contextlib import suppress

import httpx2

_VISITORS = 15
_SMALL = b"x" * 2000
_SPOOLED = b"x" * (2 << 20)


async def visit_until(url: str, end: float) -> None:
    """Each visitor makes a visit a second, or fewer, so that a slow machine builds no backlog."""
    numbers = itertools.count()

    async def visitor(place: int) -> None:
        await asyncio.sleep(place / _VISITORS)
        while time.monotonic() < end:
            await asyncio.gather(_visit(client, next(numbers)), asyncio.sleep(1))

    async with httpx2.AsyncClient(base_url=url, timeout=30) as client:
        await asyncio.gather(*map(visitor, range(_VISITORS)))


async def _visit(client: httpx2.AsyncClient, number: int) -> None:
    token = "regular" if number % 2 else f"passer-by-{number}"

    async def expect(
        statuses: set[int], method: str, path: str, body: bytes = b"", **headers: str
    ) -> httpx2.Response:
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers["authorization"] = f"Bearer {token}"
        response = await client.request(method, path, content=body, headers=headers)
        assert response.status_code in statuses, (response.url, response, response.content[:300])
        return response

    body = _SPOOLED if number % _VISITORS == 0 else _SMALL
    for _ in ("first", "replay"):
        answer = await expect({200}, "POST", "/echo", body, idempotency_key=f"visit-{number:08}")
        assert answer.content == body
    await expect({200, 429}, "POST", "/plain", connection="close")

    slow = f"/sleep?seconds={60 if number % 3 == 0 else 0.5}&visit={number}"
    if number % 3 == 0:
        job = (await expect({202}, "POST", slow, prefer="respond-async")).headers["location"]
        await expect({200}, "GET", "/jobs")
        await expect({410}, "DELETE", job, prefer="wait=20")
    elif number % 3 == 1:
        job = (await expect({202}, "POST", slow, prefer="respond-async")).headers["location"]
        await expect({200}, "GET", job, prefer="wait=20")
    else:
        with suppress(TimeoutError):  # The caller hangs up.
            await asyncio.wait_for(expect({200}, "POST", slow), 0.2)
