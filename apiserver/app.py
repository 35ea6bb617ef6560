"""The FastAPI application: the front door, one route for all resources, and a few plain paths."""

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from wherry.api.errors import MethodNotAllowed, NotFound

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
    app.add_middleware(FrontDoor, server=server, audit=audit)
    app.add_exception_handler(HTTPException, _as_api_error)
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


async def _as_api_error(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException) and error.status_code == MethodNotAllowed.code:
        raise MethodNotAllowed("the server does not allow this method on the requested resource")
    raise NotFound(verbs.NO_SUCH_RESOURCE)
