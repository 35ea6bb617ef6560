"""Builders of autoscalers and of their metrics, and a namespace in which to try them."""

import json

from support.commands import run_wherry

from wherry.api.kinds import DEPLOYMENTS, EVENTS, HORIZONTAL_POD_AUTOSCALERS, PODS
from wherry.api.objects import Key, dig
from wherry.api.sizing import VERTICAL_POD_AUTOSCALERS
from wherry.testing.waiting import eventually

WEB = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
SERVICE = {"apiVersion": "v1", "kind": "Service", "name": "front"}
HASTY = {"scaleDown": {"stabilizationWindowSeconds": 0}}
_TYPES = {"averageUtilization": "Utilization", "averageValue": "AverageValue", "value": "Value"}


def target(amounts):
    return {"type": _TYPES[next(iter(amounts))], **amounts}


def of_resource(name="cpu", container=None, **amounts):
    source = {"name": name, "target": target(amounts)}
    if container:
        return {"type": "ContainerResource", "containerResource": source | {"container": container}}
    return {"type": "Resource", "resource": source}


def of_metric(type_, name="queue_length", selector=None, **amounts):
    metric = {"name": name} | ({"selector": {"matchLabels": selector}} if selector else {})
    source = {"metric": metric, "target": target(amounts)}
    if type_ == "Object":
        source["describedObject"] = SERVICE
    return {"type": type_, type_.lower(): source}


def horizontal(*metrics, name="web", namespace="default", version="v2", **spec):
    spec = {"scaleTargetRef": WEB, "maxReplicas": 10, **spec}
    return {
        "apiVersion": f"autoscaling/{version}",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec | ({"metrics": list(metrics)} if metrics else {}),
    }


def vertical(*policies, name="web", namespace="default", mode="Initial", **spec):
    spec = {"targetRef": WEB, "updatePolicy": {"updateMode": mode}, **spec}
    if policies:
        spec["resourcePolicy"] = {
            "containerPolicies": [{"containerName": "*"} | p for p in policies]
        }
    return {
        "apiVersion": "autoscaling.k8s.io/v1",
        "kind": "VerticalPodAutoscaler",
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec,
    }


EVERY_METRIC = [
    of_resource(averageUtilization=50),
    of_resource("memory", averageValue="50Mi"),
    of_resource(container="app", averageUtilization=70),
    of_metric("Pods", selector={"queue": "mail"}, averageValue="5"),
    of_metric("Object", value="5"),
    of_metric("Object", averageValue="5"),
    of_metric("External", selector={"queue": "mail"}, value="5"),
    of_metric("External", averageValue="500m"),
]


class Scaling:
    """Workloads and their autoscalers, in one namespace of a running cluster."""

    def __init__(self, cluster, namespace):
        self.cluster, self.client, self.namespace = cluster, cluster.client, namespace

    def deploy(self, name, replicas=1, annotations=None, **container):
        labels = {"app": name}
        container = {"name": "app", "image": "wherry/hello:1", **container}
        template = {
            "metadata": {"labels": labels, "annotations": annotations or {}},
            "spec": {"containers": [container], "terminationGracePeriodSeconds": 1},
        }
        spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
        self.client.create(DEPLOYMENTS, {"metadata": self.key(name)._asdict(), "spec": spec})

    def autoscale(self, name, *metrics, **spec):
        spec = {"scaleTargetRef": WEB | {"name": name}, "behavior": HASTY, **spec}
        thing = horizontal(*metrics, name=name, namespace=self.namespace, **spec)
        self.client.create(HORIZONTAL_POD_AUTOSCALERS, thing)

    def size(self, name, *policies, **spec):
        spec = {"targetRef": WEB | {"name": name}, **spec}
        thing = vertical(*policies, name=name, namespace=self.namespace, **spec)
        self.client.create(VERTICAL_POD_AUTOSCALERS, thing)

    def key(self, name):
        return Key(self.namespace, name)

    def pods(self, name):
        return self.client.list(PODS, namespace=self.namespace, labels=f"app={name}").items

    def replicas(self, name):
        return self.client.get(DEPLOYMENTS, self.key(name))["spec"]["replicas"]

    def reaches(self, name, replicas):
        def has_them():
            assert self.replicas(name) == replicas, self.status(name)
            return True

        eventually(has_them, 120)

    def status(self, name):
        return self.client.get(HORIZONTAL_POD_AUTOSCALERS, self.key(name))["status"]

    def says(self, name, text):
        def condition_has_it():
            assert text in str(status := self.status(name)), status
            return True

        eventually(condition_has_it, 120)

    def events(self, reason):
        found = self.client.list(EVENTS, namespace=self.namespace, fields=f"reason={reason}").items
        return "\n".join(each["message"] for each in found)

    def recommended(self, name):
        thing = self.client.get(VERTICAL_POD_AUTOSCALERS, self.key(name))
        return dig(thing, "status.recommendation.containerRecommendations", [None])[0]

    def wherry(self, *words):
        return run_wherry("--kubeconfig", self.cluster.kubeconfig, "-n", self.namespace, *words)

    def rightsize(self):
        said = self.wherry("rightsize", "-o", "json")
        assert said.code == 0, said
        return {each["name"]: each for each in json.loads(said.out)["items"]}
