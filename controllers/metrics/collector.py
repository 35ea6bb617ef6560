"""Keeps `Usage` current. Each kubelet has a task of its own, so a silent one delays no other.

A kubelet is believed only about its own Node and the pods that are bound to it.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from wherry.api.kinds import NODES, PODS
from wherry.api.metrics import MOST_LISTED_METRICS, USAGE_PATH, PodReport, UsageReport
from wherry.api.objects import Key, name_of, uid_of
from wherry.api.types import Node
from wherry.rules.pods import node_name

from ..context import Context
from ..usage import SAMPLE_SECONDS, STALE_SECONDS, NodeUsage, PodUsage
from .kubelets import ANSWER_SECONDS, SIMULATOR, Endpoint, Kubelets, endpoint_of
from .rates import Snapshot, node_usage, pod_usage

log = logging.getLogger(__name__)

KEPT_SNAPSHOTS = 2  # So a window is two intervals.
FIRST_WINDOW_SECONDS, FIRST_FIGURES_SECONDS = 0.6, 2
# After this, a failure is the last to end before the figures would be stale.
PATIENCE_SECONDS = STALE_SECONDS - SAMPLE_SECONDS - ANSWER_SECONDS


@dataclass
class _Source:
    snapshots: Sequence[Snapshot] = ()
    nodes: dict[str, NodeUsage] = field(default_factory=dict)
    pods: Sequence[PodUsage] = ()
    custom_metrics: Sequence[str] = ()


class Collector:
    def __init__(self, context: Context) -> None:
        self.kubelets: Kubelets | None = None
        self.endpoints: dict[str, Endpoint] = {}  # By node.
        self._usage, self._credentials = context.usage, context.settings.credentials
        self._pods, self._nodes = context.informers.of(PODS), context.informers.of(NODES)
        self._sources: dict[Endpoint, _Source] = {}
        self._moved = asyncio.Event()
        self._settled = defaultdict[Endpoint, asyncio.Event](asyncio.Event)  # Or given up on.
        self._nodes.listen(self._node_changed)

    async def run(self) -> None:
        try:
            kubelets = Kubelets(self._credentials)
        except OSError as error:
            log.warning("nothing is collected, with the keys in %s: %s", self._credentials, error)
            return
        await self._pods.synced.wait()
        following: dict[Endpoint, asyncio.Task[None]] = {}
        async with kubelets as self.kubelets, asyncio.TaskGroup() as tasks:
            while await self._moved.wait():
                self._moved.clear()
                wanted = set(self.endpoints.values())
                for gone in following.keys() - wanted:
                    following.pop(gone).cancel()
                    self._replace(gone, _Source())
                    del self._sources[gone]
                    self._settled.pop(gone, None)
                for new in wanted - following.keys():
                    self._sources[new] = _Source()
                    following[new] = tasks.create_task(self._follow(self.kubelets, new))

    async def first_figures(self) -> None:
        """Waits briefly for kubelets that are new, so that `top` works straight after `up`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(FIRST_FIGURES_SECONDS):
                await self._nodes.synced.wait()
                for endpoint in set(self.endpoints.values()):
                    await self._settled[endpoint].wait()

    def custom_metrics(self) -> list[str]:
        """A kubelet lists those of its modest pods first, so take from all in turn."""
        lists = (each.custom_metrics for each in self._sources.values())
        ranked = sorted(pair for names in lists for pair in enumerate(names))
        return list(dict.fromkeys(name for _, name in ranked))[:MOST_LISTED_METRICS]

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        name, endpoint = name_of(new or old or {}), endpoint_of(new)
        if endpoint != self.endpoints.pop(name, None):
            self._moved.set()
        if endpoint:
            self.endpoints[name] = endpoint

    async def _follow(self, kubelets: Kubelets, endpoint: Endpoint) -> None:
        heard_at, failures = time.monotonic(), 0
        while True:
            try:
                self._take(endpoint, await kubelets.get(endpoint, USAGE_PATH, UsageReport))
                heard_at, failures = time.monotonic(), 0
            except Exception as error:  # No report, however odd, may end the other loops.
                failures += 1
                if failures == 2:
                    log.warning("no usage from %s: %r", endpoint.host_name, error)
                if time.monotonic() - heard_at >= PATIENCE_SECONDS:
                    self._replace(endpoint, _Source())
            hurry = len(self._sources[endpoint].snapshots) < 2 and failures < 3
            if not hurry:
                self._settled[endpoint].set()
            await asyncio.sleep(FIRST_WINDOW_SECONDS if hurry else SAMPLE_SECONDS)

    def _take(self, endpoint: Endpoint, report: UsageReport) -> None:
        earlier, now = self._sources[endpoint].snapshots, Snapshot.of(report)
        unregistered = endpoint if endpoint.host_name == SIMULATOR else None  # Theirs, shortly.
        own = [name for name in now.nodes if self.endpoints.get(name, unregistered) == endpoint]
        pods = (pod for name in own for pod in now.nodes[name]["pods"] if self._is_on(name, pod))
        source = _Source(
            [*earlier, now][-KEPT_SNAPSHOTS:],
            {name: usage for name in own if (usage := node_usage(name, earlier, now))},
            [used for pod in pods if (used := pod_usage(pod, earlier, now))],
            report["custom_metrics"][:MOST_LISTED_METRICS],
        )
        self._replace(endpoint, source)

    def _is_on(self, node: str, reported: PodReport) -> bool:
        pod = self._pods.get(Key(reported["namespace"], reported["name"]))
        return pod is not None and (uid_of(pod), node_name(pod)) == (reported["uid"], node)

    def _replace(self, endpoint: Endpoint, new: _Source) -> None:
        old, self._sources[endpoint] = self._sources[endpoint], new
        for name, usage in old.nodes.items():
            if self._usage.nodes.get(name) is usage:
                del self._usage.nodes[name]
        self._usage.nodes |= new.nodes
        self._usage.publish(new.pods, old.pods)
