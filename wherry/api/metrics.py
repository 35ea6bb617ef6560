"""The metrics APIs' names, and what a kubelet tells the controller manager for them."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from .kinds import API_SERVICES, Kind
from .objects import Json, Object, annotations_of

POD_METRICS = Kind[Object]("metrics.k8s.io/v1beta1", "PodMetrics", "pods")
NODE_METRICS = Kind[Object]("metrics.k8s.io/v1beta1", "NodeMetrics", "nodes", namespaced=False)
CUSTOM_GROUP, CUSTOM_VERSIONS = "custom.metrics.k8s.io", ("v1beta2", "v1beta1")

# An APIService with this Service is served by the leading controller manager, which is no pod.
CONTROLLER_MANAGER = {"namespace": "kube-system", "name": "kube-controller-manager"}
CONTROLLERS_HOST_NAME = "controllers.wherry.internal"  # In its certificate.
SCHEDULER_HOST_NAME = "scheduler.wherry.internal"
ADDRESS_ANNOTATION = "wherry.dev/address"  # `IP:PORT`, on the Endpoints of a process.

USAGE_PATH, SERIES_PATH = "/stats/usage", "/stats/series"  # Wherry's own, on a kubelet.
UP = "up"  # A custom metric of every scraped pod, as in Prometheus: 1 if its last scrape worked.
MOST_LISTED_METRICS = 500  # Every kubectl reads that list. The others can still be asked for.


def built_in_service(group: str, version: str, priority: int = 100) -> Json:
    return {
        "apiVersion": API_SERVICES.api_version,
        "kind": API_SERVICES.name,
        "metadata": {"name": f"{version}.{group}"},
        "spec": {
            "service": dict(CONTROLLER_MANAGER),
            "group": group,
            "version": version,
            "groupPriorityMinimum": 100,
            "versionPriority": priority,
        },
    }


def wants_scraping(pod: Object) -> bool:
    return annotations_of(pod).get("prometheus.io/scrape", "").lower() == "true"


class Counts(TypedDict):
    """Of one cgroup. All but the memory only grow."""

    cpu_seconds: float
    memory_bytes: int


class RunReport(Counts):
    id: str
    started_at: float
    periods: int
    throttled_periods: int


class PodReport(TypedDict):
    namespace: str
    name: str
    uid: str
    containers: Mapping[str, RunReport]
    oom_kills: Mapping[str, int]  # By container, over all of its runs.


class NodeReport(Counts):
    pods: Sequence[PodReport]


class UsageReport(TypedDict):
    """The answer at `USAGE_PATH`. Simulated nodes share a port, and so a report."""

    at: float  # Seconds since the epoch.
    nodes: Mapping[str, NodeReport]
    custom_metrics: Sequence[str]  # The names that the scraped pods offer.


class SeriesReport(TypedDict):
    """One pod in the answer at `SERIES_PATH?namespace=&metric=&selector=&by=`."""

    name: str
    uid: str
    at: float
    window_seconds: float  # 0 for a gauge.
    offered: bool  # It had that metric when a scrape last worked.
    totals: Mapping[str, float]  # Of the chosen series, for each value of the label `by`.
    problem: str  # Why it can have no values now.
