"""The API server's own `/metrics`, under Kubernetes' names.

A label takes its value from the catalog or from a fixed list, never from the request alone, so no
caller can make series without end.
"""

from collections import Counter as Tally
from collections.abc import Iterator

from fastapi import APIRouter, Request, Response

from wherry.client.instruments import CONTENT_TYPE, Counter, Gauge, Histogram, Labels, own_metrics

from .call import Call
from .resource import Stream

_LABELS = ("verb", "dry_run", "group", "version", "resource", "subresource", "scope", "component")
REQUESTS = Counter("apiserver_request_total", "Requests that have ended.", *_LABELS, "code")
SECONDS = Histogram("apiserver_request_duration_seconds", "How long they took.", *_LABELS)
IN_FLIGHT = Gauge("apiserver_current_inflight_requests", "Short ones under way.", "request_kind")
QUEUED = Gauge(
    "apiserver_flowcontrol_current_inqueue_requests", "Waiting in a lane.", "priority_level"
)
LONG_RUNNING = Gauge("apiserver_longrunning_requests", "Open watches and streams.", *_LABELS)
OBJECTS = Gauge("apiserver_storage_objects", "Stored objects.", "resource")
HISTORY = Gauge("wherry_history_bytes", "Roughly what is kept for watches and traces.", "resource")

LASTING = ("WATCH", "CONNECT")
READING = ("GET", "LIST", "HEAD")
METHODS = (*READING, "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
PLAIN_PATHS = ("/api", "/apis", "/healthz", "/livez", "/metrics", "/readyz", "/version")

router = APIRouter()
_under_way: Tally[Labels] = Tally()


def began(call: Call, method: str) -> Labels:
    labels = labels_of(call, method)
    _under_way[labels] += 1
    return labels


def ended(labels: Labels, code: int, seconds: float) -> None:
    _under_way[labels] -= 1
    REQUESTS.add(*labels, str(code))
    SECONDS.observe(seconds, *labels)


def labels_of(call: Call, method: str) -> Labels:
    target, verb = call.target, method if method in METHODS else "other"
    resource = call.server.catalog.served(target.group, target.version, target.plural)
    if target.verb in ("list", "watch"):
        verb = target.verb.upper()
    if not resource:
        return verb, "", "", "", "", target.path if target.path in PLAIN_PATHS else "", "", ""
    subresource = resource.subresource.get(target.subresource) if target.subresource else None
    if isinstance(subresource, Stream):
        verb = "CONNECT"
    elif method == "PATCH" and "apply-patch" in call.headers.get("content-type", ""):
        verb = "APPLY"
    scope = "namespace" if target.namespace else "cluster"
    return (
        verb,
        "All" if "dryRun" in call.query else "",
        target.group,
        target.version,
        target.plural,
        target.subresource if subresource else "",
        "resource" if target.name or verb == "POST" else scope,
        "apiserver",
    )


@router.get("/metrics")
async def expose(request: Request) -> Response:
    call: Call = request.scope["call"]
    shelves = call.server.store.cache.shelves
    OBJECTS.read = lambda: (((name,), len(shelf.entries)) for name, shelf in shelves.items())
    HISTORY.read = lambda: (((name,), shelf.remembered_bytes) for name, shelf in shelves.items())
    return Response(own_metrics(), headers={"content-type": CONTENT_TYPE})


def _in_flight() -> Iterator[tuple[Labels, float]]:
    short = [(labels[0], count) for labels, count in _under_way.items() if labels[0] not in LASTING]
    yield ("readOnly",), sum(count for verb, count in short if verb in READING)
    yield ("mutating",), sum(count for verb, count in short if verb not in READING)


IN_FLIGHT.read = _in_flight
LONG_RUNNING.read = lambda: (each for each in _under_way.items() if each[0][0] in LASTING)
