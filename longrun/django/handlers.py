"""Django's handlers, with a guard before their resolver."""

from typing import Any

from django.core.handlers import asgi, wsgi

from longrun.frameworks.detours import PASSED_AS, RouterGuard


class _Guarded(RouterGuard):
    cure = "rewrite it in middleware around the application, in wsgi.py or asgi.py"
    guards_patterns = False  # A project may well mean them for the paths that callers send.

    def resolve_request(self, request: Any) -> Any:
        reached = (request.method, request.path_info)
        if (passed_as := request.META.get(PASSED_AS, reached)) != reached:
            self.refuse_detour(passed_as, reached)
        return super().resolve_request(request)  # type: ignore[misc]


class WSGIHandler(_Guarded, wsgi.WSGIHandler):  # type: ignore[misc]
    def get_response(self, request: Any) -> Any:
        request.META[PASSED_AS] = (request.method, request.path_info)
        return super().get_response(request)


class ASGIHandler(_Guarded, asgi.ASGIHandler):  # type: ignore[misc]
    async def get_response_async(self, request: Any) -> Any:
        request.META[PASSED_AS] = (request.method, request.path_info)
        return await super().get_response_async(request)
