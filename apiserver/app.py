"""The FastAPI application: the front door, one route for all resources, and a few plain paths."""

from fastapi import FastAPI
from fastapi.middleware.asyncexitstack import AsyncExitStackMiddleware
from starlette.types import Receive, Scope, Send

from . import metrics, routes, verbs
from .audit import AuditLog
from .auth import issuer
from .call import Server
from .front_door import FrontDoor


def make_app(server: Server, audit: AuditLog | None) -> FastAPI:
    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    # The front door turns every error into a Status, so FastAPI's layers for errors are left out.
    app.middleware_stack = FrontDoor(AsyncExitStackMiddleware(app.router), server, audit)
    app.router.add_route("/api/{version}/{rest:path}", Resources())  # type: ignore[arg-type]
    app.router.add_route("/apis/{group}/{version}/{rest:path}", Resources())  # type: ignore[arg-type]
    for router in routes.describing(server.catalog), routes.health, issuer.router, metrics.router:
        app.include_router(router)
    return app


class Resources:
    """Plain ASGI, on raw bytes: a pydantic model would double the cost of a write."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        reply = await verbs.serve(scope["call"])
        await reply(scope, receive, send)
