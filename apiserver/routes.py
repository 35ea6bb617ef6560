"""The paths that are not resources: discovery, OpenAPI, the version and health."""

import hashlib
import platform
import sys

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from wherry import KUBERNETES_VERSION
from wherry.api.errors import NotFound, Unavailable
from wherry.api.objects import Json, encode

from .aggregation.documents import discovery_of, openapi_index_of
from .call import Call, Server
from .catalog import Catalog
from .discovery import AGGREGATED_KIND, AGGREGATED_VERSION
from .presentation import Form, accepted_forms
from .schema.bodies import JSON
from .schema.openapi_v2 import PROTOBUF_TYPE, OpenApiV2
from .verbs import NO_SUCH_RESOURCE

HEALTH_PATHS = ("/healthz", "/livez", "/readyz")
AGGREGATED = Form(JSON, AGGREGATED_KIND, AGGREGATED_VERSION)
AGGREGATED_TYPE = f"{JSON};g=apidiscovery.k8s.io;v=v2;as={AGGREGATED_KIND}"
GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}

health = APIRouter()


def describing(catalog: Catalog) -> APIRouter:
    """The routes that describe the catalog's resources."""
    router, swagger = APIRouter(), OpenApiV2(catalog)

    @router.get("/")
    async def index(request: Request) -> Response:
        others = [*HEALTH_PATHS, "/openapi/v2", "/openapi/v3", "/version"]
        return _document(
            request, {"paths": sorted([*discovery_of(_server(request)).roots(), *others])}
        )

    @router.get("/api")
    @router.get("/apis")
    async def groups(request: Request) -> Response:
        core, discovery = request.url.path == "/api", discovery_of(_server(request))
        for form in accepted_forms(request.headers.get("accept", "")):
            if form == AGGREGATED:
                return _document(request, discovery.aggregated(core), AGGREGATED_TYPE)
            if not form.kind:
                break
        address = request.headers.get("host", "")
        return _document(
            request, discovery.core_versions(address) if core else discovery.group_list()
        )

    @router.get("/apis/{group}")
    async def group(request: Request) -> Response:
        return _document(
            request, discovery_of(_server(request)).group(request.path_params["group"])
        )

    @router.get("/api/{version}")
    @router.get("/apis/{group}/{version}")
    async def resources(request: Request) -> Response:
        named = request.path_params
        listed = discovery_of(_server(request)).resource_list(
            named.get("group", ""), named["version"]
        )
        return _document(request, listed)

    @router.get("/openapi/v3")
    async def openapi_index(request: Request) -> Response:
        return _document(request, openapi_index_of(_server(request)))

    @router.get("/openapi/v3/{path:path}")
    async def openapi_document(request: Request) -> Response:
        body, digest = catalog.openapi.document(request.path_params["path"]) or (None, "")
        response = _document(request, body)
        if request.query_params.get("hash") == digest:
            response.headers["cache-control"] = "public, immutable, max-age=31536000"
        return response

    @router.get("/openapi/v2")
    async def openapi_v2(request: Request) -> Response:
        if "protobuf" in request.headers.get("accept", ""):
            return _document(request, await swagger.document(as_protobuf=True), PROTOBUF_TYPE)
        return _document(request, await swagger.document(as_protobuf=False))

    @router.get("/version")
    async def version(request: Request) -> Response:
        return _document(request, _version())

    return router


@health.get("/healthz")
@health.get("/livez")
@health.get("/readyz")
@health.get("/healthz/{check}")
@health.get("/livez/{check}")
@health.get("/readyz/{check}")
async def check_health(request: Request) -> Response:
    """Liveness leaves etcd out: restarting the API server would not bring etcd back."""
    call: Call = request.scope["call"]
    probe, only = call.target.path.split("/")[1], request.path_params.get("check")
    names = ["ping"] if probe == "livez" else ["ping", "etcd", "built-in-objects"]
    if only and only not in names:
        raise NotFound(f"{probe} has no check {only!r}, only {', '.join(names)}")
    excluded = request.query_params.getlist("exclude")
    faults = {
        name: await _fault(call, name)
        for name in ([only] if only else names)
        if name not in excluded
    }
    failed = any(faults.values())
    if not failed and "verbose" not in call.query:
        return PlainTextResponse("ok")
    lines = [f"[-]{name} failed: {why}" if why else f"[+]{name} ok" for name, why in faults.items()]
    lines.append(f"{probe} check {'failed' if failed else 'passed'}\n")
    return PlainTextResponse("\n".join(lines), 503 if failed else 200)


async def _fault(call: Call, check: str) -> str | None:
    if check == "built-in-objects" and not call.server.ready.is_set():
        return "not in place yet"
    if check == "etcd":
        try:
            await call.server.store.follower.check()
        except Unavailable:
            return "no answer; the API server's log has the cause"  # Anyone may read this.
    return None


def _server(request: Request) -> Server:
    call: Call = request.scope["call"]
    return call.server


def _document(request: Request, content: Json | bytes | None, media_type: str = JSON) -> Response:
    if content is None:
        raise NotFound(NO_SUCH_RESOURCE)
    body = content if isinstance(content, bytes) else encode(content)
    headers = {"etag": f'"{hashlib.sha256(body).hexdigest()}"', "vary": "Accept"}
    if request.headers.get("if-none-match") == headers["etag"]:
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type=media_type)


def _version() -> Json:
    major, minor, _ = KUBERNETES_VERSION.removeprefix("v").split(".", 2)
    machine = platform.machine()
    return {
        "major": major,
        "minor": minor,
        "gitVersion": KUBERNETES_VERSION,
        "gitCommit": "",
        "gitTreeState": "",
        "buildDate": "",
        "goVersion": f"python{platform.python_version()}",
        "compiler": sys.implementation.name,
        "platform": f"{sys.platform}/{GO_ARCHITECTURES.get(machine, machine)}",
    }
