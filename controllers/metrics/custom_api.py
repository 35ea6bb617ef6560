"""`custom.metrics.k8s.io`, from what the kubelets have scraped.

The series stay with the kubelets, which are asked at each query. So what pods say costs this
process no memory, and nothing travels while nobody asks.
"""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from fractions import Fraction
from typing import Any

from wherry.api import kinds
from wherry.api.errors import ApiError, NotFound, Unavailable, not_found
from wherry.api.kinds import NAMESPACES, PODS, SERVICES, Kind
from wherry.api.metrics import CUSTOM_GROUP, SERIES_PATH, UP, SeriesReport, wants_scraping
from wherry.api.objects import Json, Key, Object, dig, labels_of, name_of, namespace_of, uid_of
from wherry.api.quantity import format_quantity
from wherry.api.selectors import NOTHING, Selector
from wherry.api.times import format_time
from wherry.api.types import Pod
from wherry.client.informer import Informer
from wherry.client.selecting import selected
from wherry.rules.pods import is_finished, node_name

from ..context import Context
from .collector import Collector
from .custom_values import Answers, Value, check_whole, missing, value_of
from .kubelets import Endpoint
from .resource_api import NO_SUCH_RESOURCE, resource_list, selector_in

DESCRIBED: Sequence[Kind[Any]] = (
    *(PODS, SERVICES, NAMESPACES, kinds.INGRESSES, kinds.JOBS),
    *(kinds.DEPLOYMENTS, kinds.REPLICA_SETS, kinds.STATEFUL_SETS, kinds.DAEMON_SETS),
)
LISTED = (NAMESPACES, PODS, SERVICES)  # In discovery, which every kubectl reads.
EVERY = "*"


class CustomApi:
    def __init__(self, context: Context, collector: Collector) -> None:
        self._collector, self._pods = collector, context.informers.of(PODS)
        self._described: dict[str, Informer[Any]] = {
            name: context.informers.of(kind)
            for kind in DESCRIBED
            for name in (kind.resource, kind.plural)
        }

    async def answer(self, version: str, steps: Sequence[str], query: Mapping[str, str]) -> Object:
        api_version = f"{CUSTOM_GROUP}/{version}"
        match steps:
            case []:
                # Never an empty list, which older clients take for a failure.
                resources = (
                    (f"{kind.resource}/{metric}", "MetricValueList", kind.namespaced)
                    for metric in sorted({UP, *self._collector.custom_metrics()})
                    for kind in LISTED
                )
                return resource_list(api_version, resources, ["get"])
            case ["namespaces", namespace, "metrics", metric] | ["namespaces", namespace, metric]:
                resource, name = "namespaces", namespace
            case ["namespaces", namespace, resource, name, metric] if resource != "namespaces":
                pass
            case _:
                raise NotFound(NO_SUCH_RESOURCE)
        things = await self._things(resource, Key(namespace, name), query)
        kind, series = self._described[resource].kind, selector_in(query, "metricLabelSelector")
        values = await self._values(kind, things, Key(namespace, name), metric, series)
        items = [item(version, kind, thing, metric, series, value) for thing, value in values]
        head = {"kind": "MetricValueList", "apiVersion": api_version, "metadata": {}}
        return {**head, "items": items}

    async def _things(self, resource: str, key: Key, query: Mapping[str, str]) -> list[Object]:
        if resource not in self._described:
            known = ", ".join(kind.resource for kind in DESCRIBED)
            raise NotFound(f"there are custom metrics for {known}, and not for {resource:.100}")
        informer = self._described[resource]
        await informer.synced.wait()
        if key.name == EVERY:
            labels = selector_in(query, "labelSelector")
            return sorted(selected(informer, key.namespace, labels), key=name_of)
        if not (thing := informer.get(key if informer.kind.namespaced else Key("", key.name))):
            raise not_found(informer.kind, key.name)
        return [thing]

    async def _values(
        self, kind: Kind[Any], things: Sequence[Any], key: Key, metric: str, series: Selector
    ) -> list[tuple[Object, Value]]:
        """An object with no pods that have the metric gets the series that name it in a label."""
        pods = things if kind == PODS else self._pods.in_namespace(key.namespace)
        label = "" if kind in (PODS, NAMESPACES) else kind.name.lower()
        query = {"namespace": key.namespace, "metric": metric, "selector": str(series), "by": label}
        answers, values = await self._ask(pods, query), []
        members: list[Pod] = []
        for thing in things:
            own = members_of(kind, thing, pods)
            members += own
            value = value_of(own, answers)
            if label and not value and (value := value_of(pods, answers, name_of(thing))):
                own = pods
            if value and kind != PODS:
                check_whole(own, answers, metric)
            values += [(thing, value)] if value else []
        if not values:
            subject = kind.resource + ("" if key.name == EVERY else f" {key.name}")
            raise missing(metric, subject, members or pods, answers)
        return values

    async def _ask(self, pods: Sequence[Pod], query: Mapping[str, str]) -> Answers:
        if not (kubelets := self._collector.kubelets):
            raise Unavailable("the collector of metrics is not running yet")
        hosted: dict[Endpoint, list[Pod]] = {}
        for pod in pods:
            endpoint = self._collector.endpoints.get(node_name(pod))
            if endpoint and wants_scraping(pod) and not is_finished(pod):
                hosted.setdefault(endpoint, []).append(pod)
        answers: dict[str, SeriesReport | str] = {}

        async def ask(endpoint: Endpoint, its_pods: Sequence[Pod]) -> None:
            try:
                reports = await kubelets.get(endpoint, SERIES_PATH, list[SeriesReport], query)
            except ApiError as error:
                for pod in its_pods:
                    answers[name_of(pod)] = f"no answer from the node {node_name(pod)}: {error}"
            else:
                names = {uid_of(pod): name_of(pod) for pod in its_pods}
                answers.update((names[e["uid"]], e) for e in reports if e["uid"] in names)

        await asyncio.gather(*(ask(*each) for each in hosted.items()))
        return answers


def members_of(kind: Kind[Any], thing: Any, pods: Sequence[Pod]) -> Sequence[Pod]:
    if kind in (PODS, NAMESPACES):
        return [thing] if kind == PODS else pods
    chosen = dig(thing, "spec.selector")
    if kind == SERVICES:
        selector = Selector.equal_to(chosen) if chosen else NOTHING
    else:
        selector = Selector.of(chosen)
    return [pod for pod in pods if selector.matches(labels_of(pod))]


def item(
    version: str, kind: Kind[Any], thing: Object, metric: str, series: Selector, value: Value
) -> Json:
    described = {"kind": kind.name, "apiVersion": kind.api_version, "name": name_of(thing)}
    if kind.namespaced:
        described["namespace"] = namespace_of(thing)
    expressions = [
        {"key": each.key, "operator": each.operator, "values": sorted(each.values)}
        for each in series.requirements
    ]
    selector = {"matchExpressions": expressions} if expressions else None
    common = {
        "describedObject": described
        | ({"namespace": namespace_of(thing)} if kind.namespaced else {}),
        "timestamp": format_time(datetime.fromtimestamp(value.at, UTC)),
        "value": format_quantity(Fraction(round(value.amount * 1000), 1000)),
    }
    old = version == "v1beta1"
    window = {"window" if old else "windowSeconds": round(value.window_seconds)}
    named: Json = {"metricName": metric, "selector": selector}
    if not old:
        named = {"metric": {"name": metric, "selector": selector}}
    return {**common, **named, **(window if value.window_seconds else {})}
