"""What to do next for one pod. Pure: probe results and the time are inputs.

The plan names all that is due, including what is already under way; the worker starts each thing
once. Nothing is started for a pod that is ending, and nothing is released while any of it runs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from wherry.api.objects import is_deleting, name_of, namespace_of, uid_of
from wherry.api.times import parse_time
from wherry.api.types import Container, Pod
from wherry.client.backoff import Backoff
from wherry.rules.pods import is_finished, is_sidecar

from .facts import (
    SANDBOX,
    VOLUMES,
    Ending,
    Facts,
    containers_by_name,
    ephemeral_containers,
    has_run_its_course,
    init_progress,
    is_outdated,
    will_restart,
)
from .runtime import Run

CRASH_LOOP = Backoff(first_seconds=10, most_seconds=300)
FORGIVEN_AFTER = timedelta(minutes=10)  # A run this long starts the back-off afresh.
PULL_ERROR_SHOWN = timedelta(seconds=2)  # Then ErrImagePull gives way to ImagePullBackOff.
RUNS_KEPT = 2  # The one before the latest is for `logs --previous`.


@dataclass(frozen=True)
class MountVolumes:
    pass


@dataclass(frozen=True)
class MakeSandbox:
    pass


@dataclass(frozen=True)
class Start:
    name: str
    attempt: int = 0
    crashes: int = 0


@dataclass(frozen=True)
class Stop:
    run: Run
    by: datetime
    why: str


@dataclass(frozen=True)
class Resize:
    run: Run


@dataclass(frozen=True)
class Prune:
    run: Run


@dataclass(frozen=True)
class Release:
    """All containers have stopped for good."""


@dataclass(frozen=True)
class Wait:
    subject: str
    until: datetime
    reason: str = ""
    message: str = ""


Action = MountVolumes | MakeSandbox | Start | Stop | Resize | Prune | Release | Wait


def next_actions(pod: Pod, facts: Facts, now: datetime) -> Iterator[Action]:
    for runs in facts.runs.values():
        yield from (Prune(run) for run in runs[RUNS_KEPT:] if run.exit and not run.lost)
    if facts.ending:
        yield from _wind_down(pod, facts, facts.ending)
        return
    if deadline := _active_deadline(pod):
        yield Wait("", deadline)
    yield from _mend_the_unfit(pod, facts, now)
    if not facts.may_start:
        return
    if not facts.mounted:
        yield _after_setback(VOLUMES, MountVolumes(), facts, now)
    if not facts.has_sandbox and not facts.running():
        yield _after_setback(SANDBOX, MakeSandbox(), facts, now)
    if facts.has_sandbox and facts.mounted and SANDBOX not in facts.starting:
        yield from _start_the_due(pod, facts, now)


def ending_of(pod: Pod, facts: Facts, now: datetime) -> Ending | None:
    """Once a pod is ending it stays so, and its time can only get shorter."""
    stop_by = now + timedelta(seconds=grace_seconds(pod))
    if known := facts.ending:
        return replace(known, stop_by=min(known.stop_by, stop_by))
    if is_finished(pod) or is_deleting(pod) or has_run_its_course(pod, facts):
        return Ending(stop_by)
    if (deadline := _active_deadline(pod)) and now >= deadline:
        why = "Pod was active on the node longer than the specified deadline"
        return Ending(stop_by, "DeadlineExceeded", why)
    return None


def grace_seconds(pod: Pod) -> int:
    usual = pod["spec"].get("terminationGracePeriodSeconds", 30)
    return _bounded(pod["metadata"].get("deletionGracePeriodSeconds", usual))


def _active_deadline(pod: Pod) -> datetime | None:
    seconds, began = (
        pod["spec"].get("activeDeadlineSeconds"),
        pod.get("status", {}).get("startTime"),
    )
    if not seconds or not began:
        return None
    # The start time has lost its fraction of a second, and the pod is owed all of its time.
    return parse_time(began) + timedelta(seconds=_bounded(seconds) + 1)


def _bounded(seconds: int) -> int:
    """The API allows spans that end after the last date that Python knows."""
    return max(0, min(seconds, 2**31 - 1))


def _wind_down(pod: Pod, facts: Facts, ending: Ending) -> Iterator[Action]:
    """Sidecars serve the others to the end, and then stop one by one, the last first."""
    sidecars = [c["name"] for c in pod["spec"].get("initContainers", ()) if is_sidecar(c)]
    running = facts.running()
    others = [run for run in running if run.name not in sidecars]
    for run in others or sorted(running, key=lambda run: sidecars.index(run.name))[-1:]:
        yield Stop(run, ending.stop_by, f"Stopping container {run.name}")
    if not running and not facts.starting:
        yield Release()


def _mend_the_unfit(pod: Pod, facts: Facts, now: datetime) -> Iterator[Stop | Resize]:
    containers = containers_by_name(pod)
    for run in facts.running():
        container, health = containers.get(run.name), facts.health_of(run)
        if not container:  # Added by a version of the pod that we have yet to see.
            continue
        grace = _bounded(health.grace_seconds) if health.grace_seconds else grace_seconds(pod)
        by = now + timedelta(seconds=grace)
        if not facts.has_sandbox or not facts.current(container):
            yield Stop(run, by, f"Stopping container {run.name}")  # It has lost its network.
        elif health.failure:
            yield Stop(run, by, health.failure)
        elif run.image != container["image"]:
            yield Stop(run, by, f"Container {run.name} definition changed, will be restarted")
        elif run.id in facts.outgrown:
            yield Stop(run, by, f"Container {run.name} resize requires restart")
        elif facts.former_size(container) is not None:
            yield Resize(run)


def _start_the_due(pod: Pod, facts: Facts, now: datetime) -> Iterator[Action]:
    inits, passed = pod["spec"].get("initContainers", ()), init_progress(pod, facts)
    due = [*filter(is_sidecar, inits[:passed]), *inits[passed : passed + 1]]
    if passed == len(inits):
        due += pod["spec"]["containers"]
    held = False  # First starts go in order, each after the postStart hook of the one before.
    for container in due:
        run = facts.current(container)
        if run or not held:
            action = _next_for(pod, container, facts, now)
            yield from filter(None, [action])
            hooking = run and not run.exit and not facts.health_of(run).hooked
            held = held or isinstance(action, Start) or bool(hooking)
    for container in ephemeral_containers(pod):
        yield from filter(None, [_next_for(pod, container, facts, now)])


def _next_for(pod: Pod, container: Container, facts: Facts, now: datetime) -> Action | None:
    name, run = container["name"], facts.latest(container)
    if run is None:
        return _after_setback(name, Start(name), facts, now)
    if not run.exit or not will_restart(pod, container, run, facts):
        return None
    blameless = not facts.current(container) or is_outdated(run, container, facts)
    crashes = 0 if blameless or run.exit.at - run.started_at > FORGIVEN_AFTER else run.crashes
    delay = int(CRASH_LOOP.delay(crashes)) if crashes else 0
    if delay and now < (due := run.exit.at + timedelta(seconds=delay)):
        span = f"{delay // 60}m{delay % 60}s" if delay >= 60 else f"{delay}s"
        message = f"back-off {span} restarting failed container={name} pod={long_name(pod)}"
        return Wait(name, due, "CrashLoopBackOff", message)
    start = Start(name, run.attempt + 1, 0 if blameless else crashes + 1)
    return _after_setback(name, start, facts, now)


def _after_setback(subject: str, action: Action, facts: Facts, now: datetime) -> Action:
    setback = facts.setbacks.get(subject)
    if not setback or now >= setback.retry_at:
        return action
    if setback.reason != "ErrImagePull":
        return Wait(subject, setback.retry_at, setback.reason, setback.message)
    if now < setback.at + PULL_ERROR_SHOWN:
        return Wait(subject, setback.at + PULL_ERROR_SHOWN, setback.reason, setback.message)
    return Wait(subject, setback.retry_at, "ImagePullBackOff", setback.message)


def long_name(pod: Pod) -> str:
    return f"{name_of(pod)}_{namespace_of(pod)}({uid_of(pod)})"
