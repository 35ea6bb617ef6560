"""All that the kubelet knows about one pod at one moment, and the questions that follow from it.

The planner and the status are both computed from this value alone, so they cannot disagree.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import cast

from wherry.api.objects import Object
from wherry.api.times import parse_time
from wherry.api.types import Container, ContainerStatus, Pod, PodStatus
from wherry.rules.pods import all_containers, is_sidecar

from .runtime import Exit, Observed, Run, Sandbox

# Subjects of work beside the containers. No container's name has a slash.
SANDBOX, VOLUMES = "/sandbox", "/volumes"
LOST = "The container could not be located when the pod was terminated"


@dataclass(frozen=True)
class Health:
    """What the postStart hook and the probes have said about one run."""

    hooked: bool = False
    started: bool = False
    ready: bool = False
    failure: str = ""  # Why it must be stopped.
    grace_seconds: int | None = None  # The failed probe's own.


@dataclass(frozen=True)
class Setback:
    """The last attempt at something failed."""

    reason: str
    message: str
    at: datetime
    retry_at: datetime
    failures: int = 1


@dataclass(frozen=True)
class Ending:
    """The pod is to stop for good. With a reason, it has failed whatever its containers say."""

    stop_by: datetime
    reason: str = ""
    message: str = ""
    disrupted: bool = False  # Through no fault of its own.


@dataclass(frozen=True)
class Facts:
    sandbox: Sandbox | None = None
    runs: Mapping[str, Sequence[Run]] = field(default_factory=dict)  # By container, newest first.
    health: Mapping[str, Health] = field(default_factory=dict)  # By run.
    setbacks: Mapping[str, Setback] = field(default_factory=dict)  # By subject.
    starting: Collection[str] = ()  # The subjects that are being set up right now.
    mounted: bool = False
    may_start: bool = True
    ending: Ending | None = None
    sizes: Mapping[tuple[str, int], Object] = field(default_factory=dict)  # By name and attempt.
    outgrown: Collection[str] = ()  # The runs that a resize ends.
    resize_refusal: Object = field(default_factory=dict)

    @property
    def has_sandbox(self) -> bool:
        return self.sandbox is not None and self.sandbox.ready

    def latest(self, container: Container) -> Run | None:
        return next(iter(self.runs.get(container["name"], ())), None)

    def current(self, container: Container) -> Run | None:
        """The latest run, unless it belongs to an earlier sandbox."""
        run = self.latest(container)
        return run if run and self.sandbox and run.sandbox == self.sandbox.id else None

    def running(self) -> list[Run]:
        return [run for runs in self.runs.values() for run in runs if not run.exit]

    def health_of(self, run: Run) -> Health:
        return self.health.get(run.id, Health())

    def former_size(self, container: Container) -> Object | None:
        """The resources that the container runs with, if they are not those that it should have."""
        run = self.latest(container)
        actual = self.sizes.get((run.name, run.attempt)) if run and not run.exit else None
        return None if actual == container.get("resources", {}) else actual


def ephemeral_containers(pod: Pod) -> Sequence[Container]:
    return cast(Sequence[Container], pod["spec"].get("ephemeralContainers", ()))


def containers_by_name(pod: Pod) -> dict[str, Container]:
    return {c["name"]: c for c in (*all_containers(pod["spec"]), *ephemeral_containers(pod))}


def is_init_step(pod: Pod, container: Container) -> bool:
    """An init container that must run to its end."""
    return container in pod["spec"].get("initContainers", ()) and not is_sidecar(container)


def container_statuses(status: PodStatus) -> Iterator[ContainerStatus]:
    yield from status.get("initContainerStatuses", ())
    yield from status.get("containerStatuses", ())
    yield from status.get("ephemeralContainerStatuses", ())


def status_of(status: PodStatus, container: str) -> ContainerStatus | None:
    return next((each for each in container_statuses(status) if each["name"] == container), None)


def init_progress(pod: Pod, facts: Facts) -> int:
    """How many init containers are behind us in this sandbox.

    A container that has run proves all before it, whatever the runtime remembers of those.
    """
    inits = pod["spec"].get("initContainers", ())
    if any(map(facts.current, pod["spec"]["containers"])):
        return len(inits)
    for index in reversed(range(len(inits))):
        if run := facts.current(inits[index]):
            if is_sidecar(inits[index]):
                return index + (not run.exit and facts.health_of(run).started)
            return index + (run.exit is not None and run.exit.code == 0)
    return 0


def is_outdated(run: Run, container: Container, facts: Facts) -> bool:
    """The container has changed in a way that takes a new run."""
    return run.image != container["image"] or run.id in facts.outgrown


def resize_subject(container: str) -> str:
    return f"resize/{container}"


def will_restart(pod: Pod, container: Container, run: Run, facts: Facts) -> bool:
    """Whether a run that has ended is followed by another."""
    if container in ephemeral_containers(pod):
        return False
    policy = pod["spec"].get("restartPolicy", "Always")
    failed = bool(run.exit and run.exit.code) or bool(facts.health_of(run).failure)
    if is_init_step(pod, container):
        return policy != "Never" if failed else not facts.current(container)
    if is_sidecar(container) or is_outdated(run, container, facts):
        return True
    return policy == "Always" or (policy == "OnFailure" and failed)


def has_run_its_course(pod: Pod, facts: Facts) -> bool:
    """An init container has failed for good, or all main containers have ended for good."""

    def exit_for_good(container: Container) -> Exit | None:
        run = facts.latest(container)
        ended = run and run.exit and not will_restart(pod, container, run, facts)
        return run.exit if run and ended else None

    inits = map(exit_for_good, pod["spec"].get("initContainers", ()))
    return any(end and end.code for end in inits) or all(
        map(exit_for_good, pod["spec"]["containers"])
    )


def history(seen: Observed, reported: PodStatus, now: datetime) -> dict[str, list[Run]]:
    """Each container's runs, newest first. One that was reported counts even if it has vanished.

    Otherwise pruning Docker's containers would run a finished job again, and reset restart counts.
    """
    known = {run.id for run in seen.runs}
    lost = [
        run
        for status in container_statuses(reported)
        for run in _recall(status, known, seen.sandbox, now)
    ]
    runs: dict[str, list[Run]] = {}
    for run in sorted([*seen.runs, *lost], key=lambda run: -run.attempt):
        runs.setdefault(run.name, []).append(run)
    return runs


def _recall(
    status: ContainerStatus, known: Collection[str], sandbox: Sandbox | None, now: datetime
) -> Iterator[Run]:
    for state in status.get("state", {}), status.get("lastState", {}):
        running, ended = state.get("running"), state.get("terminated")
        run_id = (
            ended.get("containerID") if ended else running and status.get("containerID")
        ) or ""
        if not run_id or run_id in known:
            continue
        end = Exit(137, "ContainerStatusUnknown", now, LOST)
        if ended:
            at = parse_time(ended["finishedAt"]) if ended.get("finishedAt") else now
            end = Exit(ended["exitCode"], ended.get("reason", ""), at, ended.get("message", ""))
        began = (ended or running or {}).get("startedAt")
        started_at = parse_time(began) if began else end.at
        here = sandbox and started_at >= sandbox.started_at.replace(microsecond=0)
        yield Run(
            run_id,
            status["name"],
            attempt=status.get("restartCount", 0) - (run_id != status.get("containerID")),
            crashes=0,
            sandbox=sandbox.id if sandbox and here else "",
            image=status.get("image", ""),
            image_id=status.get("imageID", ""),
            started_at=started_at,
            exit=end,
            lost=True,
        )
