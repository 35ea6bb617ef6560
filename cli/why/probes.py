"""A probe that fails: what it asked, from the spec, and what it got, from the kubelet's Events."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress

from wherry.api.objects import Object, dig
from wherry.api.types import Container

from ..events import last_seen
from .findings import Evidence, Finding, Fix, Level, finding
from .fixes import change_spec, of_container
from .runs import Case
from .view import Hidden
from .words import count, listed, span

_HANDLERS = ("httpGet", "tcpSocket", "grpc", "exec")
_UNANSWERED = "connection refused|deadline exceeded|timed out|i/o timeout|UNAVAILABLE"


def not_passing(case: Case) -> Iterator[Finding]:
    """For a container that runs, and is not ready."""
    kind = "readiness" if case.status.get("started") else "startup"
    if not (probe := dig(case.container, f"{kind}Probe")):
        return
    got = _failure(case, kind, within_seconds=case.running_seconds)
    if not got and case.running_seconds <= _patience(probe):
        return
    if kind == "startup":
        summary = (
            f"{case.title} has yet to pass its startup probe, and has {span(_patience(probe))}."
        )
        yield finding("starting-up", summary, *_exchange(case, probe, got), level=Level.WAITING)
        return
    yield finding(
        "readiness-probe",
        f"{case.title} runs, but fails its readiness probe, so Services send it nothing.",
        *_exchange(case, probe, got),
        _fix(case, kind, probe, got),
    )


def killed(case: Case) -> Finding | None:
    """If it was the kubelet that ended the container's last run."""
    ask, container = case.ask, case.container
    if not ({"livenessProbe", "startupProbe", "lifecycle"} & container.keys()):
        return None
    began_ago = ask.seconds_since(case.ended.get("startedAt"))
    if hook := _event(case, "FailedPostStartHook", "", began_ago):
        return finding(
            "post-start-hook",
            f"{case.title} is killed because its postStart hook fails.",
            Evidence("hook", hook["message"], output_of=case.pod),
            change_spec(case.workload, "Correct lifecycle.postStart, or remove it"),
        )
    kill = _event(case, "Killing", " probe", began_ago)
    kind = "startup" if "failed startup probe" in kill.get("message", "") else "liveness"
    if not kill or not (probe := dig(container, f"{kind}Probe")):
        return None
    got, patience = _failure(case, kind, began_ago), _patience(probe)
    lived = min(began_ago - (ask.now - last_seen(kill)).total_seconds(), case.lifetime_seconds)
    timeouts = probe.get("timeoutSeconds", 1) * probe.get("failureThreshold", 3)
    is_first_chance = kind == "startup" or (
        "startupProbe" not in container and lived <= patience + timeouts + 2
    )
    could_be_early = "exec" in probe or re.search(f"{_UNANSWERED}|statuscode: 503", got)
    if not is_first_chance or not could_be_early or _stray_port(container, probe):
        return finding(
            f"{kind}-probe",
            f"{case.title} fails its {kind} probe, so the kubelet kills it.",
            *_exchange(case, probe, got),
            _fix(case, kind, probe, got),
        )
    allowed = max(300, 2 * patience)
    startup = {"periodSeconds": 5, "failureThreshold": allowed // 5}
    advice = f"Give it {span(allowed)} to start, with a startupProbe"
    handler = {key: probe[key] for key in _HANDLERS if key in probe and kind == "liveness"}
    change = of_container(case.pod, container, startupProbe=handler | startup)
    return finding(
        "slow-starter",
        f"{case.title} is killed by its {kind} probe before it has come up: the probe allows it "
        f"only about {span(patience)} to start.",
        *_exchange(case, probe, got),
        change_spec(case.workload, advice, None if _is_private(handler) else change),
        Fix("If it would never answer, however long it ran, correct the probe instead."),
    )


def asked(probe: Object) -> str:
    """Without the values of headers and the query, which is where credentials go."""
    if "exec" in probe:
        return f"run {shlex.join(probe['exec'].get('command', ()))}"
    if not (get := probe.get("httpGet")):
        return (
            f"{'a gRPC health check on' if 'grpc' in probe else 'connect to'} port {_port(probe)}"
        )
    headers = listed(each["name"] for each in get.get("httpHeaders", ()))
    request = f"GET {_without_query(get.get('path', '/'))} on port {get['port']}"
    return request + (f", with the header {headers}" if headers else "")


def probed_ports(container: Container) -> set[object]:
    kinds = ("readinessProbe", "livenessProbe", "startupProbe")
    return {_port(dig(container, each, {})) for each in kinds} - {None}


def _exchange(case: Case, probe: Object, got: str) -> Iterator[Evidence]:
    pace = f"every {span(probe.get('periodSeconds', 10))}"
    limit = f"{count(probe.get('failureThreshold', 3) - 1, 'time')} in a row"
    yield Evidence("probe asks", f"{asked(probe)} ({pace}, and may fail {limit})", foreign=True)
    if "exec" in probe:
        yield Evidence("probe gets", got, output_of=case.pod)
    else:
        yield Evidence("probe gets", _without_query(got), foreign=True)


def _fix(case: Case, kind: str, probe: Object, got: str) -> Fix:
    field, change = f"{kind}Probe", None
    if ports := _stray_port(case.container, probe):
        advice = f"Probe the port that the container declares, {ports[0]} and not {_port(probe)}"
        handler = next(each for each in _HANDLERS if each in probe)
        change = {field: {handler: {"port": ports[0]}}}
    elif "statuscode: 404" in got:
        advice = f"Set {field}.httpGet.path to a path that the server has"
    elif re.search("deadline exceeded|timed out|i/o timeout", got):
        seconds = 5 * probe.get("timeoutSeconds", 1)
        advice = f"Wait longer for the answer, say with {field}.timeoutSeconds: {seconds}"
        change = {field: {"timeoutSeconds": seconds}}
    elif "connection refused" in got:
        advice = f"Have the program listen on that port of 0.0.0.0, or correct {field}"
    else:
        advice = f"Mend what makes the program answer so, or correct {field}"
    patch = of_container(case.pod, case.container, **change) if change else None
    return change_spec(case.workload, advice, patch)


def _stray_port(container: Container, probe: Object) -> list[int]:
    """The container's ports, if it declares some and the probe asks none of them."""
    ports = container.get("ports", ())
    known = {None} | {each.get(key) for each in ports for key in ("name", "containerPort")}
    return [] if _port(probe) in known else [each["containerPort"] for each in ports]


def _port(probe: Object) -> object:
    return next((probe[each].get("port") for each in _HANDLERS if each in probe), None)


def _patience(probe: Object) -> int:
    periods = probe.get("periodSeconds", 10) * probe.get("failureThreshold", 3)
    return int(probe.get("initialDelaySeconds", 0) + periods)


def _is_private(handler: Object) -> bool:
    """A command that repeats it would show what might be a credential."""
    get = handler.get("httpGet", {})
    return "exec" in handler or "httpHeaders" in get or "?" in get.get("path", "")


def _without_query(text: str) -> str:
    return re.sub(r'\?[^"]*', "?...", text)


def _failure(case: Case, kind: str, within_seconds: float) -> str:
    event = _event(case, "Unhealthy", f"{kind.capitalize()} probe ", within_seconds)
    return str(event.get("message", "").partition(": ")[2])


def _event(case: Case, reason: str, words: str, within_seconds: float) -> Object:
    with suppress(Hidden):
        for each in case.ask.events(case.pod, reason):
            if (
                dig(each, "involvedObject.fieldPath", "").endswith(f"{{{case.name}}}")
                and words in each.get("message", "")
                and (case.ask.now - last_seen(each)).total_seconds() <= within_seconds
            ):
                return each
    return {}
