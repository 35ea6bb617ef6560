"""Which of a node's pods a drain removes, which it leaves, and which stop it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, NamedTuple

import typer

from wherry.api.objects import Key, annotations_of, controller_of, is_deleting, key_of, namespace_of
from wherry.api.times import parse_time
from wherry.api.types import Pod
from wherry.rules.pods import is_finished


@dataclass(frozen=True)
class Consent:
    force: Annotated[
        bool, typer.Option("--force", help="Also remove pods that nothing will replace.")
    ] = False
    ignore_daemon_sets: Annotated[
        bool, typer.Option("--ignore-daemonsets", help="Leave the pods of DaemonSets running.")
    ] = False
    lose_data: Annotated[
        bool, typer.Option("--delete-emptydir-data", help="Also remove pods with an emptyDir.")
    ] = False
    stuck_seconds: Annotated[
        int,
        typer.Option(
            "--skip-wait-for-delete-timeout",
            metavar="SECONDS",
            help="Pass over pods that should have gone this long ago.",
        ),
    ] = 0


class Verdict(NamedTuple):
    remove: bool = False
    warning: str = ""
    obstacle: str = ""


class Plan(NamedTuple):
    remove: list[Pod]
    warnings: list[str]
    obstacles: list[str]  # With any, nothing is removed.


def plan(
    pods: Iterable[Pod], consent: Consent, has_daemon_set: Callable[[Key], bool], now: datetime
) -> Plan:
    verdicts = [(pod, _judge(pod, consent, has_daemon_set, now)) for pod in pods]
    return Plan(
        [pod for pod, verdict in verdicts if verdict.remove],
        _grouped((pod, verdict.warning) for pod, verdict in verdicts),
        [f"cannot delete {each}" for each in _grouped((pod, v.obstacle) for pod, v in verdicts)],
    )


def _judge(
    pod: Pod, consent: Consent, has_daemon_set: Callable[[Key], bool], now: datetime
) -> Verdict:
    if consent.stuck_seconds > 0 and is_deleting(pod):
        overdue = now - parse_time(pod["metadata"]["deletionTimestamp"])
        if overdue.total_seconds() > consent.stuck_seconds:
            return Verdict()
    if "kubernetes.io/config.mirror" in annotations_of(pod):
        return Verdict()
    if is_finished(pod):
        return Verdict(remove=True)
    owner = controller_of(pod)
    if owner and owner["kind"] == "DaemonSet":
        if has_daemon_set(Key(namespace_of(pod), owner["name"])):
            if consent.ignore_daemon_sets:
                return Verdict(warning="ignoring DaemonSet-managed Pods")
            return Verdict(obstacle="DaemonSet-managed Pods (use --ignore-daemonsets to ignore)")
        if not consent.force:
            return Verdict(obstacle=f'daemonsets.apps "{owner["name"]}" not found')
    if not consent.lose_data and any("emptyDir" in each for each in pod["spec"].get("volumes", ())):
        return Verdict(obstacle="Pods with local storage (use --delete-emptydir-data to override)")
    if not owner and not consent.force:
        return Verdict(obstacle="Pods that declare no controller (use --force to override)")
    return Verdict(True, "" if owner else "deleting Pods that declare no controller")


def _grouped(remarks: Iterable[tuple[Pod, str]]) -> list[str]:
    names = defaultdict(list)
    for pod, remark in remarks:
        if remark:
            names[remark].append(str(key_of(pod)))
    return [f"{remark}: {', '.join(pods)}" for remark, pods in names.items()]
