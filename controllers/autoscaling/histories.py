"""Keeps a UsageHistory for each workload whose pods are measured.

Memory holds only the samples since the last write, which adds them to the stored history. So a
restart loses no more than those. A history is written often while it is young, and at once after
an OOM kill. It belongs to its workload, and is collected with it.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from wherry.api.errors import ApiError, Forbidden, Invalid, NotFound
from wherry.api.kinds import PODS, Kind
from wherry.api.objects import Json, Key, Object, controller_of, uid_of
from wherry.api.sizing import USAGE_HISTORIES
from wherry.api.times import parse_time
from wherry.api.types import Pod
from wherry.client.controller import Controller, itself
from wherry.client.informer import Informer
from wherry.rules.lineage import WORKLOAD_KINDS, Lineage, lineage_of
from wherry.rules.pods import all_containers
from wherry.rules.resources import container_amounts
from wherry.rules.usage_history import History, as_json, combined, histories_in, oom_kills, sample

from ..context import Context, Loop
from ..usage import PodUsage

log = logging.getLogger(__name__)

SOONEST_SECONDS, LATEST_SECONDS = 10, 300


def setup(context: Context) -> Loop:
    return _Histories(context).controller


def observations(pod: Pod, usage: PodUsage) -> Iterator[dict[str, History]]:
    for container in all_containers(pod["spec"]):
        name, used = container["name"], usage.containers.get(container["name"])
        if used:
            cpu = used.cpu_cores * 1000
            yield {
                name: sample(usage.at, cpu, used.memory_bytes, used.periods, used.throttled_periods)
            }
        if count := usage.oom_kills.get(name):
            limit, request = (
                container_amounts(container, s)["memory"] for s in ("limits", "requests")
            )
            had = limit or max(request, used.memory_bytes if used else 0)
            yield {name: oom_kills(usage.at, count, had)}


def seconds_to_write(stored: Object | None, now: datetime) -> float:
    """A tenth of its age: the more it holds, the less a few samples change it."""
    born = parse_time(stored["metadata"]["creationTimestamp"]) if stored else now
    return min(max((now - born).total_seconds() / 10, SOONEST_SECONDS), LATEST_SECONDS)


def name_for(workload: Object) -> str:
    """With the uid, so that a later workload of the same name begins afresh."""
    words = f"{workload['kind']}-{workload['name']}"[:200] + f"-{workload['uid'][:8]}"
    return re.sub("[^a-z0-9]+", "-", words.lower()).strip("-")


@dataclass
class _Unsaved:
    lineage: Lineage
    containers: dict[str, History] = field(default_factory=dict)

    def added_to(self, stored: Object | None, key: Key) -> Json:
        workload, owner = self.lineage
        owners = [_reference(workload) | {"uid": workload["uid"]}]
        metadata = stored["metadata"] if stored else key._asdict()
        return {
            "metadata": {**metadata, "ownerReferences": owners},
            "workload": _reference(workload),
            "workloadOwner": owner and _reference(owner),
            "containers": as_json(combined([histories_in(stored or {}), self.containers])),
        }


class _Histories:
    def __init__(self, context: Context) -> None:
        self._client, self._now = context.client, context.now
        self._stored, self._pods = context.informers.of(USAGE_HISTORIES), context.informers.of(PODS)
        self._workloads: dict[Kind[Object], Informer[Any]] = {
            kind: context.informers.of(kind) for kind in WORKLOAD_KINDS
        }
        self._unsaved: dict[Key, _Unsaved] = {}
        self.controller = Controller("usage-histories", self._reconcile, workers=1, now=context.now)
        self.controller.watch(self._stored, lambda each: itself(each) if _is_orphan(each) else [])
        context.usage.listen(self._measured)

    def _measured(self, samples: Sequence[PodUsage]) -> None:
        siblings = defaultdict[Key, list[tuple[Pod, PodUsage]]](list)  # They have one lineage.
        for usage in samples:
            if (pod := self._pods.get(usage.key)) and uid_of(pod) == usage.uid:
                owner = controller_of(pod) or pod["metadata"]
                siblings[Key(usage.key.namespace, owner["uid"])].append((pod, usage))
        for (namespace, _), measured in siblings.items():
            if lineage := lineage_of(measured[0][0], self._find):
                key = Key(namespace, name_for(lineage.workload))
                self._keep(key, lineage, [new for each in measured for new in observations(*each)])
                is_urgent = any(usage.oom_kills for _, usage in measured)
                wait = 0 if is_urgent else seconds_to_write(self._stored.get(key), self._now())
                self.controller.queue.add_after(key, wait)

    def _find(self, kind: Kind[Object], key: Key) -> Object | None:
        return self._workloads[kind].get(key)

    def _keep(self, key: Key, lineage: Lineage, news: Sequence[dict[str, History]]) -> None:
        earlier = self._unsaved[key].containers if key in self._unsaved else {}
        if containers := combined([earlier, *news]):
            self._unsaved[key] = _Unsaved(lineage, containers)

    async def _reconcile(self, key: Key) -> None:
        stored, unsaved = self._stored.get(key), self._unsaved.pop(key, None)
        if stored and _is_orphan(stored):  # Its workload was deleted with `--cascade=orphan`.
            await self._client.delete(USAGE_HISTORIES, key, uid=uid_of(stored))
        elif unsaved:
            write = self._client.replace if stored else self._client.create
            try:
                await write(USAGE_HISTORIES, unsaved.added_to(stored, key))
            except (Forbidden, Invalid, NotFound) as error:  # As when its namespace is ending.
                log.debug("dropped the samples for %s: %s", key, error)
            except ApiError:
                self._keep(key, unsaved.lineage, [unsaved.containers])
                raise


def _is_orphan(history: Object) -> bool:
    return not history["metadata"].get("ownerReferences")


def _reference(owner: Object) -> Json:
    return {key: owner[key] for key in ("apiVersion", "kind", "name")}
