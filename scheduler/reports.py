"""Tells a waiting pod why it waits: the PodScheduled condition, an Event and each node's verdict.

Nothing is written that the pod already says, and nothing lands on a pod that was bound meanwhile.
"""

from dataclasses import dataclass
from datetime import datetime

from wherry.api import times
from wherry.api.kinds import PODS
from wherry.api.objects import (
    Json,
    Key,
    annotations_of,
    condition,
    conditions_of,
    dig,
    key_of,
    uid_of,
    with_condition,
)
from wherry.api.types import Pod
from wherry.client.asynchronous import Client
from wherry.client.controller import Controller
from wherry.client.events import Recorder
from wherry.client.informer import Informer
from wherry.rules.pods import node_name
from wherry.rules.verdicts import ANNOTATION

from .core import is_gated, is_ours


@dataclass(frozen=True)
class Report:
    reason: str
    message: str
    verdicts: str | None = None
    nominated: str = ""


GATED = Report("SchedulingGated", "Scheduling is blocked due to non-empty scheduling gates")
_BOUND = Report("", "")


def plan(pod: Pod, report: Report | None, now: datetime) -> Json:
    """The patch, if any, that makes the pod's status say `report`."""
    recorded = annotations_of(pod).get(ANNOTATION)
    if node_name(pod):
        report = _BOUND
    if report is None:
        return {}
    patch: Json = {}
    if recorded != report.verdicts:
        patch["metadata"] = {"annotations": {ANNOTATION: report.verdicts}}
    if _nominated(pod) != report.nominated:
        patch["status"] = {"nominatedNodeName": report.nominated or None}
    if report is _BOUND:
        return patch
    wanted = {"status": "False", "reason": report.reason, "message": report.message}
    if any(condition(pod, "PodScheduled").get(key) != value for key, value in wanted.items()):
        new: Json = {"type": "PodScheduled", **wanted}
        if generation := pod["metadata"].get("generation"):
            new["observedGeneration"] = generation
        patch.setdefault("status", {})["conditions"] = with_condition(conditions_of(pod), new, now)
    return patch


def _nominated(pod: Pod) -> str:
    return str(dig(pod, "status.nominatedNodeName", ""))


class Reporter:
    def __init__(self, client: Client, pods: Informer[Pod], events: Recorder) -> None:
        self._client, self._pods, self._events = client, pods, events
        self._unwritten: dict[str, Report] = {}  # By UID. Of several, only the last is written.
        self._controller = Controller("scheduling-reports", self._reconcile)
        self._controller.reads(pods)
        pods.listen(self._changed)

    async def run(self) -> None:
        await self._controller.run()

    def report(self, key: Key, uid: str, report: Report) -> None:
        if (pod := self._pods.get(key)) and uid_of(pod) == uid and is_ours(pod):
            self._unwritten[uid] = report
            self._controller.queue.add(key)

    def withdraw(self, uid: str) -> None:
        self._unwritten.pop(uid, None)

    def _changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is None or node_name(new):
            self.withdraw(uid_of(new or old or {}))
            if new and ANNOTATION in annotations_of(new):
                self._controller.queue.add(key_of(new))
        elif is_gated(new):
            self.report(key_of(new), uid_of(new), GATED)

    async def _reconcile(self, key: Key) -> None:
        if (pod := self._pods.get(key)) is None:
            return
        report = self._unwritten.get(uid_of(pod))
        if patch := plan(pod, report, times.now()):
            patch.setdefault("metadata", {})["resourceVersion"] = pod["metadata"]["resourceVersion"]
            await self._client.patch(PODS, key, patch, subresource="status")
            if report and report is not GATED and "conditions" in patch.get("status", ()):
                self._events.warning(pod, "FailedScheduling", report.message)
        if self._unwritten.get(uid_of(pod)) is report:
            self.withdraw(uid_of(pod))
