"""The description of a pod's containers. For those of a template, the pod is empty."""

import math
import re
from collections.abc import Sequence

from wherry.api.objects import Object, dig
from wherry.api.quantity import parse_quantity

from . import describe_text as text
from .describe_text import Lines
from .json_text import plain_text

_STATUS_LISTS = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")


def containers(title: str, specs: Sequence[Object], pod: Object) -> Lines:
    statuses = {s["name"]: s for field in _STATUS_LISTS for s in dig(pod, f"status.{field}", ())}
    sections = (text.section(c["name"], _container(c, statuses.get(c["name"]), pod)) for c in specs)
    return text.section(title, (line for each in sections for line in each))


def resources(holder: Object) -> Lines:
    for side in ("limits", "requests"):
        yield from text.section(side.title(), text.pairs(dig(holder, f"resources.{side}", {})))


def seccomp(holder: Object) -> Lines:
    profile = dig(holder, "securityContext.seccompProfile", {})
    return text.fields(profile, {"SeccompProfile": "type", "LocalhostProfile": "localhostProfile"})


def _container(container: Object, status: Object | None, pod: Object) -> Lines:
    if status:
        yield f"Container ID:\t{status.get('containerID', '')}"
    yield f"Image:\t{container.get('image', '')}"
    if status:
        yield f"Image ID:\t{status.get('imageID', '')}"
    ports = container.get("ports", ())
    for title, field in (("Port", "containerPort"), ("Host Port", "hostPort")):
        listed = ", ".join(_port(each, field) for each in ports)
        yield f"{title}{'s' * (len(ports) > 1)}:\t{listed or '<none>'}"
    yield from seccomp(container)
    for field in ("command", "args"):
        lines = (line for each in container.get(field, ()) for line in each.split("\n"))
        yield from text.section(field.title(), lines)
    if status:
        yield from _state("State", status.get("state", {}))
        if dig(status, "lastState.terminated"):
            yield from _state("Last State", status["lastState"])
        yield f"Ready:\t{bool(status.get('ready'))}"
        yield f"Restart Count:\t{status.get('restartCount', 0)}"
    yield from resources(container)
    for purpose in ("liveness", "readiness", "startup"):
        if probe := container.get(f"{purpose}Probe"):
            yield f"{purpose.title()}:\t{_probe(probe)}"
    sources = map(_variable_source, container.get("envFrom", ()))
    yield from text.section("Environment Variables from", sources)
    variables = (line for each in container.get("env", ()) for line in _env(each, container, pod))
    yield from text.section("Environment", variables, "<none>")
    mounts = sorted(container.get("volumeMounts", ()), key=lambda each: each["mountPath"])
    yield from text.section("Mounts", map(_mount, mounts), "<none>")


def _port(port: Object, field: str) -> str:
    name = f" ({port['name']})" if port.get("name") else ""
    return f"{port.get(field, 0)}/{port.get('protocol', 'TCP')}{name}"


def _state(title: str, state: Object) -> Lines:
    if "running" in state:
        yield f"{title}:\tRunning"
        yield f"  Started:\t{text.date(state['running'].get('startedAt'))}"
    elif ended := state.get("terminated"):
        yield f"{title}:\tTerminated"
        titles = {"Reason": "reason", "Message": "message", "Exit Code": "exitCode"}
        yield from text.indented(text.fields(ended, titles | {"Signal": "signal"}))
        yield f"  Started:\t{text.date(ended.get('startedAt'))}"
        yield f"  Finished:\t{text.date(ended.get('finishedAt'))}"
    else:
        yield f"{title}:\tWaiting"
        yield from text.indented(text.fields(state, {"Reason": "waiting.reason"}))


def _probe(probe: Object) -> str:
    if run := probe.get("exec"):
        action = f"exec [{' '.join(run.get('command', ()))}]"
    elif http := probe.get("httpGet"):
        address = f"{http.get('scheme', 'HTTP').lower()}://{http.get('host', '')}:{http['port']}"
        action = f"http-get {address}/{http.get('path', '').removeprefix('/')}"
    elif tcp := probe.get("tcpSocket"):
        action = f"tcp-socket {tcp.get('host', '')}:{tcp['port']}"
    else:
        action = f"grpc <pod>:{dig(probe, 'grpc.port')} {dig(probe, 'grpc.service', '')}"
    return (
        f"{action} delay={probe.get('initialDelaySeconds', 0)}s "
        f"timeout={probe.get('timeoutSeconds', 0)}s period={probe.get('periodSeconds', 0)}s "
        f"#success={probe.get('successThreshold', 0)} #failure={probe.get('failureThreshold', 0)}"
    )


def _variable_source(source: Object) -> str:
    kind = "ConfigMap" if "configMapRef" in source else "Secret"
    reference = source.get("configMapRef") or source.get("secretRef") or {}
    prefix = f" with prefix '{source['prefix']}'" if source.get("prefix") else ""
    return f"{reference.get('name', '')}\t{kind}{prefix}\t{_optional(reference)}"


def _env(variable: Object, container: Object, pod: Object) -> Lines:
    name, source = variable["name"], variable.get("valueFrom", {})
    if field := source.get("fieldRef"):
        path = field["fieldPath"]
        yield f"{name}:\t{_pod_field(pod, path)} ({field.get('apiVersion', '')}:{path})"
    elif amount := source.get("resourceFieldRef"):
        yield f"{name}:\t{_resource_field(container, amount)} ({amount['resource']})"
    elif key := source.get("secretKeyRef") or source.get("configMapKeyRef"):
        holder = "in secret" if "secretKeyRef" in source else "of config map"
        where = f"'{key['key']}' {holder} '{key.get('name', '')}'"
        yield f"{name}:\t<set to the key {where}>\t{_optional(key)}"
    else:
        yield from text.stacked(name, variable.get("value", "").split("\n"))


def _pod_field(pod: Object, path: str) -> str:
    if entry := re.fullmatch(r"(.*)\['(.*)'\]", path):
        return str(dig(pod, entry[1], {}).get(entry[2], ""))
    return str(dig(pod, path, "")) if path.startswith("metadata.") else ""


def _resource_field(container: Object, reference: Object) -> str:
    side, _, name = reference["resource"].partition(".")
    amount = parse_quantity(dig(container, f"resources.{side}", {}).get(name, "0"))
    if not amount and reference["resource"] in ("limits.cpu", "limits.memory"):
        return "node allocatable"
    return str(math.ceil(amount / (parse_quantity(reference.get("divisor", "1")) or 1)))


def _optional(reference: Object) -> str:
    return f"Optional: {plain_text(reference.get('optional', False))}"


def _mount(mount: Object) -> str:
    access = "ro" if mount.get("readOnly") else "rw"
    part = f',path="{mount["subPath"]}"' if mount.get("subPath") else ""
    return f"{mount['mountPath']} from {mount['name']} ({access}{part})"
