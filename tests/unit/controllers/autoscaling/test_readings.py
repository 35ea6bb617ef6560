"""What the autoscaler asks of the metrics APIs, and what it makes of an adapter's bad answers."""

import asyncio
from urllib.parse import unquote

import pytest
from support.autoscalers import of_metric, of_resource

from wherry.api.errors import NotFound, Unavailable
from wherry.api.kinds import SERVICES
from wherry.api.selectors import parse_labels
from wherry.controllers.autoscaling.proposals import NoValue
from wherry.controllers.autoscaling.readings import Metrics

VALUE = {"describedObject": {"name": "a"}, "value": "1500m", "timestamp": "2030-01-01T00:00:00Z"}
QUEUE = of_metric("External", selector={"queue": "mail"}, value="1")


class Api:
    def __init__(self, answer, versions=("v1beta1", "v1beta2")):
        self.answer, self.versions = answer, versions

    async def send(self, request):
        if request.path == "/apis/custom.metrics.k8s.io":
            return {"versions": [{"version": each} for each in self.versions]}
        self.asked = unquote(request.target)
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer

    def read(self, metric):
        return asyncio.run(Metrics(self, Kinds()).read(metric, "shop", parse_labels("app=web")))


class Kinds:
    async def find(self, is_it):
        return SERVICES if is_it(SERVICES) else None


def of_kind(kind):
    metric = of_metric("Object", value="1")
    metric["object"]["describedObject"] = {"kind": kind, "name": "other"}
    return metric


@pytest.mark.parametrize(
    ("metric", "group", "rest"),
    [
        (of_resource(averageValue="1"), "metrics.k8s.io/v1beta1", "pods?labelSelector=app=web"),
        (
            of_metric("Pods", selector={"a": "b"}, averageValue="1"),
            "custom.metrics.k8s.io/v1beta2",
            "pods/*/queue_length?metricLabelSelector=a=b&labelSelector=app=web",
        ),
        (of_kind("Service"), "custom.metrics.k8s.io/v1beta2", "services/other/queue_length"),
        (of_kind("Namespace"), "custom.metrics.k8s.io/v1beta2", "metrics/queue_length"),
        (QUEUE, "external.metrics.k8s.io/v1beta1", "queue_length?labelSelector=queue=mail"),
    ],
)
def test_what_is_asked(metric, group, rest):
    api = Api({"items": []})
    assert api.read(metric) == {}
    assert api.asked == f"/apis/{group}/namespaces/shop/{rest}"


def test_an_adapter_is_asked_in_the_version_that_it_serves():
    api = Api({"items": [VALUE]}, ["v1beta1"])
    assert api.read(of_metric("Pods", averageValue="1"))["a"].value == 1500
    assert "/v1beta1/" in api.asked


@pytest.mark.parametrize(
    ("metric", "answer", "words"),
    [
        (QUEUE, NotFound("no such path"), "an adapter must serve it"),
        (QUEUE, Unavailable("no endpoints"), "external metrics API: no endpoints"),
        (QUEUE, [], "no list of metrics"),
        (QUEUE, {"items": [{}]}, "no list of metrics"),
        (QUEUE, {"items": [VALUE | {"value": "NaN"}]}, "no list of metrics"),
        (QUEUE, {"items": [VALUE | {"timestamp": None}]}, "no list of metrics"),
        (of_kind("Widget"), {}, 'no matches for kind "Widget"'),
    ],
)
def test_a_failure_is_put_into_words(metric, answer, words):
    failure = Api(answer).read(metric)
    assert isinstance(failure, NoValue)
    assert words in str(failure)
