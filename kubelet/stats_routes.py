"""The kubelet's routes for metrics and statistics."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from aiohttp import web

from wherry.api.errors import BadRequest, Unavailable
from wherry.api.metrics import SERIES_PATH, USAGE_PATH, UsageReport
from wherry.api.objects import encode
from wherry.api.selectors import parse_labels
from wherry.client.instruments import CONTENT_TYPE, Gauge, Labels, exposed, own_metrics

from . import stats
from .kubelet import Kubelet
from .scraping import Scraper
from .usage import NodeSample, Sampler

RUNNING_PODS = Gauge("kubelet_running_pods", "Pods that have a sandbox.")
CONTAINERS = Gauge("kubelet_running_containers", "Containers by state.", "container_state")


class StatsRoutes:
    def __init__(
        self,
        kubelets: Sequence[Kubelet],
        scraper: Scraper,
        node_asked_for: Callable[[web.Request], Kubelet | None],
    ) -> None:
        self._kubelets, self._scraper, self._node_asked_for = kubelets, scraper, node_asked_for
        self._sampler = Sampler()
        RUNNING_PODS.read, CONTAINERS.read = self._count_pods, self._count_containers

    def add_to(self, router: web.UrlDispatcher) -> None:
        router.add_get("/metrics", self._own)
        router.add_get("/metrics/resource", self._resource)
        router.add_get("/metrics/cadvisor", self._cadvisor)
        router.add_get("/stats/summary", self._summary)
        router.add_get(USAGE_PATH, self._usage)
        router.add_get(SERIES_PATH, self._series)

    async def _own(self, _: web.Request) -> web.Response:
        return _text(own_metrics())

    async def _resource(self, request: web.Request) -> web.Response:
        sample = self._sample(request)
        return _text(exposed(stats.resource_metrics(sample), at=sample.at))

    async def _cadvisor(self, request: web.Request) -> web.Response:
        return _text(exposed(stats.cadvisor_metrics(self._sample(request))))

    async def _summary(self, request: web.Request) -> web.Response:
        return _json(stats.summary(self._sample(request)))

    async def _usage(self, _: web.Request) -> web.Response:
        now = time.time()
        samples = filter(None, (self._sampler.sample(each, now) for each in self._kubelets))
        nodes = {each.kubelet.settings.name: stats.node_report(each) for each in samples}
        return _json(UsageReport(at=now, nodes=nodes, custom_metrics=self._scraper.names()))

    async def _series(self, request: web.Request) -> web.Response:
        namespace, metric, labels, by = (
            request.query.get(each, "") for each in ("namespace", "metric", "selector", "by")
        )
        try:
            selector = parse_labels(labels)
        except ValueError as error:
            raise BadRequest(str(error)) from None
        return _json(self._scraper.report(namespace, metric, selector, by))

    def _sample(self, request: web.Request) -> NodeSample:
        if not (kubelet := self._node_asked_for(request)):
            raise BadRequest(
                "simulated nodes share this port: ask through /api/v1/nodes/NAME/proxy, "
                "or give NAME.nodes.wherry.internal as the TLS server name"
            )
        if not kubelet.pods.synced.is_set():
            raise Unavailable("the kubelet is starting")
        if not (sample := self._sampler.sample(kubelet, time.time())):
            raise Unavailable("cannot read the node's cgroup files in /sys/fs/cgroup")
        return sample

    def _count_pods(self) -> Iterator[tuple[Labels, float]]:
        yield (), sum(w.facts.has_sandbox for each in self._kubelets for w in each.workers.values())

    def _count_containers(self) -> Iterator[tuple[Labels, float]]:
        states = Counter(running=0)
        for worker in (worker for each in self._kubelets for worker in each.workers.values()):
            runs = (run for runs in worker.facts.runs.values() for run in runs)
            states.update("exited" if run.exit else "running" for run in runs)
        yield from (((state,), count) for state, count in states.items())


def _text(body: bytes) -> web.Response:
    return web.Response(body=body, headers={"content-type": CONTENT_TYPE})


def _json(content: object) -> web.Response:
    return web.Response(body=encode(content), content_type="application/json")
