"""Asks the metrics APIs, as any client would, so that an installed adapter is asked just the same.

An adapter is a stranger's program: it may be slow, or answer with anything.
"""

import asyncio
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from wherry.api.errors import ApiError, NotFound
from wherry.api.metrics import CUSTOM_GROUP, CUSTOM_VERSIONS, POD_METRICS
from wherry.api.objects import Object, dig, name_of
from wherry.api.quantity import milli
from wherry.api.selectors import Selector
from wherry.api.times import parse_duration, parse_time
from wherry.client import protocol
from wherry.client.asynchronous import Client
from wherry.client.protocol import Request
from wherry.rules.metric_sources import source_of

from ..teams.served import ServedKinds
from .proposals import NoValue, Reading, Readings

EXTERNAL_API = "external.metrics.k8s.io/v1beta1"
ANSWER_SECONDS = 5
_APIS = {"Pods": "custom", "Object": "custom", "External": "external"}


class Metrics:
    def __init__(self, client: Client, served: ServedKinds) -> None:
        self._client, self._served = client, served

    async def read(self, metric: Object, namespace: str, pods: Selector) -> Readings | NoValue:
        api = _APIS.get(metric["type"], "resource")
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                answer = await self._client.send(await self._request(metric, namespace, pods))
            return readings_in(answer, metric)
        except NoValue as error:
            return error
        except ApiError as error:
            why = error.message[:500]
            if api == "external" and isinstance(error, NotFound):
                why += f" (an adapter must serve it as {EXTERNAL_API})"
        except TimeoutError:
            why = f"no answer within {ANSWER_SECONDS} s"
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
            why = "the answer is no list of metrics"
        return NoValue(f"unable to fetch metrics from {api} metrics API: {why}")

    async def _request(self, metric: Object, namespace: str, pods: Selector) -> Request:
        source = source_of(metric)
        if "metric" not in source:
            return protocol.list_(POD_METRICS, namespace=namespace, labels=pods)
        name = quote(source["metric"]["name"], safe=":")
        series = str(Selector.of(source["metric"].get("selector", {})))
        if metric["type"] == "External":
            path = f"/apis/{EXTERNAL_API}/namespaces/{namespace}/{name}"
            return Request("GET", path, {"labelSelector": series})
        query = {"metricLabelSelector": series}
        if metric["type"] == "Pods":
            subject, query["labelSelector"] = "pods/*", str(pods)
        else:
            subject = await self._subject(source["describedObject"])
        root = f"/apis/{CUSTOM_GROUP}/{await self._custom_version()}"
        return Request("GET", f"{root}/namespaces/{namespace}/{subject}/{name}", query)

    async def _subject(self, described: Object) -> str:
        name = described.get("apiVersion", "").rpartition("/")[0], described["kind"]
        if name == ("", "Namespace"):
            return "metrics"  # Always the autoscaler's own, whichever it names.
        if (kind := await self._served.find(lambda each: (each.group, each.name) == name)) is None:
            raise NoValue(no_such_kind(*name))
        return f"{kind.resource}/{quote(described['name'], safe=':')}"

    async def _custom_version(self) -> str:
        """An adapter often serves only the older one."""
        group = await self._client.send(Request("GET", f"/apis/{CUSTOM_GROUP}"))
        served = [each["version"] for each in group["versions"]]
        return next((each for each in CUSTOM_VERSIONS if each in served), CUSTOM_VERSIONS[0])


def readings_in(answer: Object, metric: Object) -> Readings:
    items, source = answer.get("items") or (), source_of(metric)
    if "metric" not in source:
        return {name_of(pod): found for pod in items if (found := _usage(pod, source))}
    is_per_pod = metric["type"] == "Pods"
    return {
        item["describedObject"]["name"] if is_per_pod else str(index): Reading(
            milli(str(item["value"])), _moment(item)
        )
        for index, item in enumerate(items)
    }


def no_such_kind(group: str, kind: str) -> str:
    return f'no matches for kind "{kind}" in group "{group}"'


def _usage(pod: Object, source: Object) -> Reading | None:
    wanted = [c for c in pod["containers"] or () if source.get("container") in (None, c["name"])]
    used = [dig(container, "usage", {}).get(source["name"]) for container in wanted]
    if not used or None in used:
        return None
    window = timedelta(seconds=parse_duration(pod["window"]))
    return Reading(sum(milli(str(each)) for each in used), _moment(pod), window)


def _moment(item: Object) -> datetime:
    return parse_time(item["timestamp"]).astimezone(UTC)
