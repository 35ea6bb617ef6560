"""A pod's `log`, `exec`, `attach` and `portforward`: checked here, and served by its kubelet."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from urllib.parse import urlencode

from starlette.types import ASGIApp

from wherry.api.channels import port_number
from wherry.api.errors import BadRequest, not_found
from wherry.api.kinds import PODS, Kind
from wherry.api.objects import key_of, name_of
from wherry.api.times import parse_time
from wherry.api.types import Pod
from wherry.rules.pods import is_finished, node_name, phase

from ..call import Call
from ..field_errors import FieldError, invalid, not_allowed, refusal
from ..kubelets import kubelet_path
from ..options import integer
from ..replies import Reply
from ..resource import Stream
from ..target import is_true
from .dial import node_of
from .relay import Relay

Pairs = Sequence[tuple[str, str]]

LOG_FLAGS = ("follow", "previous", "timestamps")
LOG_NUMBERS = {"sinceSeconds": 1, "tailLines": 0, "limitBytes": 1}  # And the least of each.
CHANNEL_FLAGS = {"stdin": "input", "stdout": "output", "stderr": "error", "tty": "tty"}


async def _open_log(call: Call) -> ASGIApp:
    if faults := list(_log_faults(call.query)):
        raise refusal(Kind("v1", "PodLogOptions", ""), call.target.name, faults)
    pod = await _pod(call)
    container = chosen_container(pod, call.query.get("container"))
    if not node_name(pod):
        return Reply(b"", 204)
    query = [(name, "true") for name in LOG_FLAGS if is_true(call.query.get(name))]
    query += [
        (name, text) for name in (*LOG_NUMBERS, "sinceTime") if (text := call.query.get(name))
    ]
    return _to_kubelet(call, pod, ["containerLogs", *key_of(pod), container], query)


async def _open_session(call: Call) -> ASGIApp:
    await authorize_as_create(call)
    pod, action = await _pod(call), call.target.subresource
    container = chosen_container(pod, call.query.get("container"))
    if is_finished(pod):
        doing = "exec into" if action == "exec" else "attach"
        raise BadRequest(
            f"cannot {doing} a container in a completed pod; current phase is {phase(pod)}"
        )
    query = [(to, "1") for name, to in CHANNEL_FLAGS.items() if is_true(call.query.get(name))]
    query += [pair for pair in call.query_pairs if pair[0] == "command"]
    return _upgrading(call, _to_kubelet(call, pod, [action, *key_of(pod), container], query))


async def _open_port_forward(call: Call) -> ASGIApp:
    await authorize_as_create(call)
    lists = (value for name, value in call.query_pairs if name == "ports" and value)
    ports = [port for each in lists for port in each.split(",")]
    for port in ports:
        if not port_number(port):
            raise BadRequest(f"ports must be numbers from 1 to 65535, not {port[:100]!r}")
    pod = await _pod(call)
    query = [("port", port) for port in ports]
    return _upgrading(call, _to_kubelet(call, pod, ["portForward", *key_of(pod)], query))


LOG = Stream("log", _open_log)
ATTACH = Stream("attach", _open_session, ("create", "get"), "PodAttachOptions")
EXEC = Stream("exec", _open_session, ("create", "get"), "PodExecOptions")
PORT_FORWARD = Stream("portforward", _open_port_forward, ("create", "get"), "PodPortForwardOptions")


async def authorize_as_create(call: Call) -> None:
    """A WebSocket begins with a GET, but the right to read everything must not give a shell."""
    if call.target.verb != "create":
        await call.server.gate.authorize(call.user, replace(call.target, verb="create"))


def wants_upgrade(call: Call) -> bool:
    """Whenever the header is there, so that no spelling of `Connection` gets round a check."""
    return "upgrade" in call.headers


def chosen_container(pod: Pod, asked: str | None) -> str:
    spec = pod["spec"]
    main = [each["name"] for each in spec["containers"]]
    others = [*spec.get("initContainers", ()), *spec.get("ephemeralContainers", ())]
    names = main + [each["name"] for each in others]
    if not asked and len(main) > 1:
        raise BadRequest(
            f"a container name must be specified for pod {name_of(pod)}, "
            f"choose one of: [{' '.join(names)}]"
        )
    if asked and asked not in names:
        raise BadRequest(f"container {asked:.100} is not valid for pod {name_of(pod)}")
    return asked or main[0]


async def _pod(call: Call) -> Pod:
    if not (pod := await call.server.store.get(PODS, call.target.key)):
        raise not_found(PODS, call.target.name)
    return pod


def _to_kubelet(call: Call, pod: Pod, steps: Sequence[str], query: Pairs) -> Relay:
    node = node_of(call.server.store, pod)
    return Relay(
        partial(call.server.kubelets.connect, node),
        f"{kubelet_path(*steps)}?{urlencode(query)}",
        f"cannot reach the kubelet of {name_of(node)}",
    )


def _upgrading(call: Call, relay: Relay) -> Relay:
    if not wants_upgrade(call):
        raise BadRequest("Upgrade request required")
    return relay


def _log_faults(query: Mapping[str, str]) -> Iterator[FieldError]:
    for name, least in LOG_NUMBERS.items():
        if (number := integer(query, name)) is not None and number < least:
            bound = "greater than 0" if least else "greater than or equal to 0"
            yield invalid(name, number, f"must be {bound}")
    if since := query.get("sinceTime"):
        try:
            parse_time(since)
        except ValueError:
            raise BadRequest(f"sinceTime must be an RFC 3339 time, not {since[:100]!r}") from None
        if query.get("sinceSeconds"):
            yield not_allowed("", "at most one of `sinceTime` or `sinceSeconds` may be specified")
