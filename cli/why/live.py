"""The view that asks the API server, as the caller, and only when it is asked itself."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from wherry.api.errors import ApiError, Forbidden, NotFound, Unauthorized, Unreachable
from wherry.api.kinds import PODS, Kind
from wherry.api.names import path_segment
from wherry.api.objects import Key, Object, key_of, namespace_of
from wherry.api.selectors import NOTHING, Selector, field_term
from wherry.api.types import Pod
from wherry.client import protocol
from wherry.client.blocking import BlockingClient

from ..discovery import Discovery
from .view import Hidden, T

LOG_SECONDS, MOST_LOG_BYTES = 3, 256 * 1024


class LiveView:
    def __init__(self, client: BlockingClient, discovery: Discovery | None = None) -> None:
        self._client, self._discovery = client, discovery or Discovery(client.send)

    def get(self, kind: Kind[T], key: Key) -> T | None:
        if any(map(path_segment, filter(None, key))):  # A reference can hold any text.
            return None
        with _reading(f'get {kind.resource} "{key.name}"', key.namespace):
            return self._client.find(kind, key)

    def list(
        self, kind: Kind[T], namespace: str, labels: Selector, fields: Mapping[str, str]
    ) -> Sequence[T]:
        terms = ",".join(field_term(field, value) for field, value in fields.items())
        with _reading(f"list {kind.resource}", namespace, kind.namespaced):
            try:
                where = protocol.Filter(namespace=namespace, labels=labels, fields=terms)
                return [] if labels == NOTHING else self._client.list(kind, **where).items
            except NotFound:
                return []

    def kinds(self) -> Sequence[Kind[Object]]:
        with _reading("list the server's kinds", ""):
            return [each.kind for each in self._discovery.preferred() if "list" in each.verbs]

    def log(self, pod: Pod, container: str, previous: bool, lines: int) -> str:
        query = {"container": container, "previous": previous, "tailLines": lines}
        query["limitBytes"] = MOST_LOG_BYTES
        request = protocol.Request("GET", protocol.path(PODS, *key_of(pod), "log"), query)
        with _reading("get pods/log", namespace_of(pod)):
            try:
                return b"".join(self._client.stream(request, LOG_SECONDS)).decode(errors="replace")
            except Unreachable as error:
                raise Hidden("its node did not answer in time") from error


@contextmanager
def _reading(what: str, namespace: str, could_be_narrower: bool = False) -> Iterator[None]:
    where = (
        f" in the namespace {namespace}" if namespace else " in all namespaces" * could_be_narrower
    )
    try:
        yield
    except (Unreachable, Unauthorized):
        raise
    except Forbidden as error:
        raise Hidden(f"you may not {what}{where}") from error
    except ApiError as error:
        raise Hidden(f"the server could not {what}{where} ({error.message})") from error
