"""`wherry run`: one pod from flags, and perhaps a conversation with it."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from typing import Annotated, Any

import typer

from wherry.api.channels import port_number
from wherry.api.errors import ApiError, NotFound
from wherry.api.kinds import PODS, SERVICES, Kind
from wherry.api.objects import Json, Object, decode, dig, key_of, name_of, uid_of
from wherry.failure import Failure

from .command import verb
from .connection import Connection
from .exec import Console, attach_to
from .flags import choice, seconds
from .following import deadline_after, states
from .logs import Extent, logs
from .pod_choice import PodTimeout
from .targets import Target
from .terminal import complain, say
from .writing import Writing

app = typer.Typer()

_RESTART_POLICIES = {name: name for name in ("Always", "OnFailure", "Never")}
_ON_ITS_WAY = (None, "ContainerCreating", "PodInitializing")
Pairs = list[str] | None


@dataclass(frozen=True)
class Recipe:
    """The flags that go into the pod."""

    image: Annotated[str, typer.Option(metavar="NAME", help="What to run.")] = ""
    env: Annotated[Pairs, typer.Option(metavar="NAME=VALUE", help="Set a variable.")] = None
    port: Annotated[str, typer.Option(metavar="NUMBER", help="The port that it listens on.")] = ""
    labels: Annotated[
        str, typer.Option("--labels", "-l", metavar="KEY=VALUE,...", help="In place of run=NAME.")
    ] = ""
    annotations: Annotated[Pairs, typer.Option(metavar="KEY=VALUE", help="Add one.")] = None
    restart: Annotated[str, typer.Option(metavar="POLICY", help="Always, OnFailure or Never.")] = (
        "Always"
    )
    image_pull_policy: Annotated[
        str, typer.Option(metavar="POLICY", help="Always, IfNotPresent or Never.")
    ] = ""
    command: Annotated[
        bool, typer.Option("--command", help="The arguments replace the image's entry point.")
    ] = False
    privileged: Annotated[bool, typer.Option("--privileged", help="With all rights.")] = False
    leave_stdin_open: Annotated[
        bool, typer.Option("--leave-stdin-open", help="So that others can attach after us.")
    ] = False
    overrides: Annotated[str, typer.Option(metavar="JSON", help="A merge patch to the pod.")] = ""

    def pod(self, name: str, arguments: Sequence[str], console: Console) -> Json:
        if not self.image:
            raise Failure('required flag(s) "image" not set')
        if self.port and not port_number(self.port):
            raise Failure(f"invalid port: {self.port}")
        container = {
            "name": name,
            "image": self.image,
            "command" if self.command else "args": list(arguments),
            "env": [{"name": key, "value": value} for key, value in _pairs("env", self.env or ())],
            "ports": self.port and [{"containerPort": int(self.port)}],
            "imagePullPolicy": self.image_pull_policy,
            "securityContext": self.privileged and {"privileged": True},
            "stdin": console.stdin,
            "stdinOnce": console.stdin and not self.leave_stdin_open,
            "tty": console.tty,
        }
        metadata = {
            "name": name,
            "labels": dict(_pairs("label", (self.labels or f"run={name}").split(","))),
            "annotations": dict(_pairs("annotation", self.annotations or ())),
        }
        spec = {
            "containers": [_given(container) | {"resources": {}}],
            "dnsPolicy": "ClusterFirst",
            "restartPolicy": choice("--restart", self.restart, _RESTART_POLICIES),
        }
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": _given(metadata), "spec": spec}
        return _overridden(pod | {"status": {}}, self.overrides or "{}")


@verb(app, "run")
def run(
    connection: Connection,
    recipe: Recipe,
    console: Console,
    writing: Writing,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[-- ARGUMENT...]")] = None,
    attach: Annotated[
        bool | None, typer.Option("--attach/--no-attach", help="Stay with it. -i implies this.")
    ] = None,
    remove: Annotated[bool, typer.Option("--rm", help="Delete the pod afterwards.")] = False,
    expose: Annotated[bool, typer.Option("--expose", help="Add a Service for --port.")] = False,
    timeout: PodTimeout = "1m",
) -> None:
    """Run an image in a new pod.

    Examples:
      wherry run hello --image=wherry/hello:1 --port=8080 --expose
      wherry run -it --rm shell --image=wherry/hello:1 --restart=Never -- sh
    """
    attach = console.stdin if attach is None else attach
    for is_wrong, why in (
        (console.tty and not console.stdin, "-i/--stdin is required for containers with -t/--tty"),
        (remove and not attach, "--rm should only be used for attached containers"),
        (expose and not recipe.port, "--port must be set when exposing a service"),
        (attach and writing.suffix, "--dry-run can't be used with --attach, --stdin or --tty"),
    ):
        if is_wrong:
            raise Failure(why)
    patience = seconds("--pod-running-timeout", timeout)
    pod = recipe.pod(name, arguments or (), console)
    wanted: dict[Kind[Object], Json] = {PODS: pod}
    if expose:
        wanted[SERVICES] = _service_for(pod, int(recipe.port))
    made: dict[Kind[Object], Object] = {}
    try:
        for kind, thing in wanted.items():
            made[kind] = _create(connection, writing, kind, thing)
        if attach:
            _stay_with(connection, console, made[PODS], patience)
        else:
            for kind in reversed(made):
                writing.report(Target(kind, wanted[kind]), made[kind], "created")
    finally:
        if remove:
            for kind in made:
                _delete(connection, console, kind, made[kind])


def _create(connection: Connection, writing: Writing, kind: Kind[Object], thing: Json) -> Object:
    if writing.sends or connection.chosen_namespace:
        thing["metadata"]["namespace"] = connection.namespace
    if not writing.sends:
        return thing
    return connection.client.create(kind, thing, **writing.options("kubectl-run"))


def _delete(connection: Connection, console: Console, kind: Kind[Object], thing: Object) -> None:
    with suppress(NotFound):
        connection.client.delete(kind, key_of(thing), uid=uid_of(thing))
    if not console.quiet:
        namespace, name = key_of(thing)
        say(f'{kind.name.lower()} "{name}" deleted from {namespace} namespace')


def _stay_with(connection: Connection, console: Console, pod: Object, patience: float) -> None:
    """Without input we follow the log, which unlike an attachment has the first lines too."""
    pod = _await(connection, pod, _has_started, deadline_after(patience))
    container, is_shown = pod["spec"]["containers"][0], False
    if console.stdin and dig(_status(pod), "state.running"):
        try:
            attach_to(connection, console, pod, container)
            is_shown = True
        except ApiError as error:
            why = f"couldn't attach to pod/{name_of(pod)}, falling back to streaming logs: {error}"
            console.remark(f"warning: {why}")
    if not is_shown:
        logs(connection, Extent(follow=True), name_of(pod), container["name"])
    may_go_on = container.get("stdin") and not container.get("stdinOnce")
    if pod["spec"]["restartPolicy"] != "Always" and not may_go_on:
        end = _first_end(_await(connection, pod, _first_end, inf))
        if end["exitCode"]:
            complain(f"pod {key_of(pod)} terminated ({end['reason']})")
            if message := end.get("message"):
                complain(message)
            raise SystemExit(end["exitCode"])


def _await(
    connection: Connection, pod: Object, test: Callable[[Object], object], deadline: float
) -> Object:
    why = told = ""
    for now in states(connection.client, PODS, key_of(pod), deadline):
        if now is None or uid_of(now) != uid_of(pod):
            raise Failure(f"pod {name_of(pod)} was deleted")
        if test(now):
            return now
        if dig(now, "status.phase") == "Failed":
            raise Failure(f"pod {key_of(pod)} failed: {dig(now, 'status.message', 'see describe')}")
        waiting = dig(_status(now), "state.waiting", {})
        if (why := waiting.get("reason")) not in (*_ON_ITS_WAY, told):
            complain(f"waiting: {(told := why)}: {waiting.get('message', '')}")
    raise Failure(f"timed out waiting for pod {name_of(pod)} to start: {why or 'it is Pending'}")


def _status(pod: Object) -> Object:
    name = pod["spec"]["containers"][0]["name"]
    return next((c for c in dig(pod, "status.containerStatuses", ()) if c["name"] == name), {})


def _has_started(pod: Object) -> object:
    return dig(_status(pod), "state.running") or _first_end(pod)


def _first_end(pod: Object) -> Object:
    status = _status(pod)
    return dict(dig(status, "lastState.terminated") or dig(status, "state.terminated", {}))


def _service_for(pod: Json, port: int) -> Json:
    labels = pod["metadata"].get("labels", {})
    ports = [{"port": port, "protocol": "TCP", "targetPort": port}]
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name_of(pod), "labels": labels},
        "spec": {"ports": ports, "selector": labels},
    }


def _pairs(noun: str, texts: Iterable[str]) -> Iterable[tuple[str, str]]:
    for text in texts:
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise Failure(f"invalid {noun}: {text}")
        yield key, value


def _given(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value}


def _overridden(pod: Json, text: str) -> Json:
    try:
        patch = decode(text.encode())
    except (ValueError, RecursionError) as error:
        raise Failure(f"--overrides is not JSON: {error}") from error
    if not isinstance(patch, dict) or not isinstance(patch.get("metadata", {}), dict):
        raise Failure("--overrides must be a JSON object in the shape of a pod")
    return dict(_merged(pod, patch))


def _merged(old: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    old = old if isinstance(old, dict) else {}
    both = old | {key: _merged(old.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in both.items() if value is not None}
