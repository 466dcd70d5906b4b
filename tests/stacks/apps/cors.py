from starlette.middleware.cors import CORSMiddleware

ORIGIN = "https://app.test"


def asgi_cors(app, longrun):
    return CORSMiddleware(
        app,
        allow_origins=[ORIGIN],
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=longrun.expose_headers,
    )
