"""A container that cannot be made, that keeps ending, or that holds up the others."""

import re
import signal
from collections.abc import Iterator
from dataclasses import replace

from wherry.api.objects import Object, dig, name_of, namespace_of
from wherry.api.types import Container, Pod
from wherry.rules.pods import all_containers, is_finished, is_sidecar, node_name
from wherry.rules.resources import container_amounts, format_amount

from . import probes
from .findings import Evidence, Finding, Fix, Level, finding
from .fixes import change_spec, command, of_container, on, workload_of
from .inquiry import Inquiry
from .references import missing_source
from .runs import Case
from .words import count, span

RECENT_SECONDS, SLOW_INIT_SECONDS = 600, 120
_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_ON_ITS_WAY = ("", "ContainerCreating", "PodInitializing", "CrashLoopBackOff")
_FROM_OUTSIDE = (0, 137, 143, 255)  # How a container ends when its node stops.
_NO_PROGRAM = re.compile(  # In the words of crun and of runc.
    r"\bexec(utable)?\b.*?((?P<absent>not found|no such file)|denied|not permitted|directory)",
    re.IGNORECASE,
)
_CODES = {
    126: "a shell's code for a file that cannot be executed",
    127: "a shell's code for a command that was not found",
}
# What a registry or the way to it says, and what that means.
_PULL_FAULTS = {
    "no such host|dial tcp|lookup |unreachable|timeout|deadline|refused": (
        "its registry cannot be reached from the node"
    ),
    "denied|unauthorized|authentication|no basic auth": (
        "the registry has no such image, or wants a login for it"
    ),
    "not found|manifest unknown": "the registry has no such name or tag",
    "no matching manifest": "it was not built for this node's architecture",
}


def statuses(pod: Pod) -> Iterator[tuple[Container, Object]]:
    status: Object = pod.get("status", {})
    reported = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    by_name = {each["name"]: each for each in reported}
    return ((each, by_name.get(each["name"], {})) for each in all_containers(pod["spec"]))


def examine(ask: Inquiry, pod: Pod) -> Iterator[Finding]:
    for container, status in statuses(pod):
        if status and not (status.get("ready") and not status.get("lastState")):
            case = Case(ask, pod, container, status, workload_of(ask, pod))
            yield from (replace(each, scope=each.scope or case.workload) for each in _one(case))


def _one(case: Case) -> Iterator[Finding]:
    state = case.status.get("state", {})
    if dig(state, "waiting.reason", "") not in _ON_ITS_WAY:
        yield _cannot_be_made(case, state["waiting"]["reason"], state["waiting"].get("message", ""))
        return
    is_step = case.is_init and not is_sidecar(case.container)
    if "running" not in state:
        may_end = (
            is_step or is_finished(case.pod) or case.pod["spec"].get("restartPolicy") != "Always"
        )
        if case.ended and not (may_end and case.ended.get("exitCode") == 0):
            yield _ended(case)
        return
    earlier = _earlier_end(case)
    yield from filter(None, [earlier])
    if earlier and earlier.level is Level.BROKEN:
        return
    if is_step:
        is_slow = case.running_seconds > SLOW_INIT_SECONDS
        yield finding(
            "init-running",
            f"{case.title} is still running, and the pod's other containers wait for it to end.",
            Evidence("kubelet", f"it has run for {span(case.running_seconds)}"),
            case.log(previous=False),
            Fix("Provide what it waits for. If it should stay, give it restartPolicy: Always."),
            level=Level.BROKEN if is_slow else Level.WAITING,
        )
    elif not case.status.get("ready"):
        yield from probes.not_passing(case)


def _earlier_end(case: Case) -> Finding | None:
    """A container in a crash loop also runs now and then, and may even be ready."""
    if not case.ended or case.running_seconds > RECENT_SECONDS:
        return None
    found, restarts = _ended(case), case.status.get("restartCount", 0)
    is_plain = found.cause in ("crash", "exits-at-once")
    if is_plain and restarts < 3 and case.ended.get("exitCode") in _FROM_OUTSIDE:
        return None
    is_on_trial = case.running_seconds < min(case.lifetime_seconds, 120) + 10
    return found if is_on_trial and (restarts > 1 or not is_plain) else found.as_note()


def _cannot_be_made(case: Case, reason: str, message: str) -> Finding:
    if reason in _NO_IMAGE:
        return _no_image(case, reason, message)
    if found := missing_source(case.ask, case.pod, message):
        return found
    if "runAsNonRoot" in message or "non-root policy" in message:
        user = of_container(case.pod, case.container, securityContext={"runAsUser": 65534})
        return finding(
            "runs-as-root",
            f"{case.title} must not run as root, but names no other user by number.",
            Evidence("kubelet", message),
            change_spec(case.workload, "Set securityContext.runAsUser", user),
        )
    return finding(
        "container-not-created",
        f"{case.title} cannot be created ({reason}).",
        Evidence("kubelet", message, output_of=case.pod),
        change_spec(case.workload, "Correct what the kubelet names"),
    )


def _no_image(case: Case, reason: str, message: str) -> Finding:
    image, pod = case.container.get("image", ""), case.pod
    pulled = message.partition("ErrImagePull: ")[2] or message
    faults = (
        why for words, why in _PULL_FAULTS.items() if re.search(words, pulled.replace(image, ""))
    )
    why = {
        "InvalidImageName": "that is not a valid name for an image",
        "ErrImageNeverPull": "the node lacks it, and imagePullPolicy is Never",
    }.get(reason) or next(faults, "pulling it fails")
    secret = case.ask.last_event(pod, "FailedToRetrieveImagePullSecret", "InvalidImagePullSecret")
    rename = on(case.workload, "set image", f"{case.name}=IMAGE")
    can_rename = case.workload.kind in ("Pod", "Deployment", "StatefulSet", "DaemonSet", "CronJob")
    load = Fix("If it is built on this machine, load it:", command("", "image", "load", image))
    return finding(
        "invalid-image" if reason == "InvalidImageName" else "missing-image",
        f'{case.title} cannot get its image "{image}": {why}.',
        Evidence("kubelet", pulled),
        Evidence("kubelet", secret.get("message", "")),
        Fix("If the name or tag is wrong, correct it:", rename)
        if can_rename
        else change_spec(case.workload, "Correct the image's name or tag"),
        load if reason != "InvalidImageName" else None,
        Fix("If it is private, name a docker-registry Secret in imagePullSecrets.")
        if "login" in why
        else None,
    )


def _ended(case: Case) -> Finding:
    end, restarts = case.ended, case.status.get("restartCount", 0)
    code, reason = end.get("exitCode", 0), end.get("reason", "")
    when = f"{case.ask.ago(end.get('finishedAt'))}, after running for {span(case.lifetime_seconds)}"
    record = f"exit code {code} ({reason}), {when}"
    record += f"; {count(restarts, 'restart')} so far" * bool(restarts)
    says = Evidence("kubelet", record)
    last_words = Evidence("message", end.get("message", ""), output_of=case.pod)
    if reason == "OOMKilled":
        return _out_of_memory(case, says)
    if reason in ("StartError", "ContainerCannotRun"):
        return _cannot_start(case, last_words._replace(source="runtime"))
    if killed := probes.killed(case):
        return killed.adding(says, case.log())
    if code == 0:
        return finding(
            "exits-at-once",
            f"{case.title} finishes without an error, but is meant to keep running, so it is "
            "started again and again.",
            says,
            case.log(),
            change_spec(case.workload, "Give it a command that stays in the foreground"),
            Fix("If it is meant to finish, run it as a Job."),
        )
    flags = ["-c", case.name, *["--previous"] * case.is_previous]
    return finding(
        "crash",
        f"{case.title} exits with code {code}{_meaning(code)}."
        + " The pod's other containers wait for it to succeed." * case.is_init,
        says,
        last_words,
        case.log(),
        Fix(
            "The fault is in the program or in what it is given. Read its whole log:",
            command(namespace_of(case.pod), "logs", name_of(case.pod), *flags),
        ),
    )


def _meaning(code: int) -> str:
    if code - 128 in signal.valid_signals() and code - 128 < 32:
        return f", which means that {signal.Signals(code - 128).name} ended it"
    return f", {_CODES[code]}" if code in _CODES else ""


def _out_of_memory(case: Case, says: Evidence) -> Finding:
    if not (limit := container_amounts(case.container, "limits")["memory"]):
        return finding(
            "out-of-memory",
            f"{case.title} was killed because its pod or its node ran out of memory.",
            says,
            Evidence(
                "spec", f"it has no memory limit of its own, and ran on {node_name(case.pod)}"
            ),
            change_spec(case.workload, "Request as much memory as it needs"),
        )
    has, more = (format_amount("memory", each) for each in (limit, 2 * limit))
    change = of_container(case.pod, case.container, resources={"limits": {"memory": more}})
    return finding(
        "out-of-memory",
        f"{case.title} was killed for using more memory than its limit of {has}.",
        says,
        case.log(),
        change_spec(case.workload, f"Make it use less, or raise the limit, say to {more}", change),
    )


def _cannot_start(case: Case, says: Evidence) -> Finding:
    if not (found := _NO_PROGRAM.search(says.text)):
        fix = change_spec(case.workload, "Correct what the runtime names")
        return finding("start-failed", f"{case.title} cannot be started.", says, fix)
    words = case.container.get("command", ())
    fault = "is not in its image" if found["absent"] else "cannot be executed"
    advice = "Correct `command`, or leave it out to run the image's own"
    if words and " " in words[0]:
        advice = "Write `command` as a list of words or as [sh, -c, LINE], since no shell splits it"
    return finding(
        "wrong-command",
        f"{case.title} cannot start, because the program that it should run {fault}.",
        Evidence("command", words[0] if words else "", foreign=True),
        says,
        change_spec(case.workload, advice),
    )
