"""longrun for ASGI apps, on asyncio or trio."""

from longrun.asgi.middleware import LongrunMiddleware

__all__ = ["LongrunMiddleware"]
