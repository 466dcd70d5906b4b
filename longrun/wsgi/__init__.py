"""longrun for WSGI apps."""

from longrun.wsgi.middleware import LongrunMiddleware

__all__ = ["LongrunMiddleware"]
