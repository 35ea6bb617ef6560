"""Builders of autoscalers and of their metrics."""

WEB = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
SERVICE = {"apiVersion": "v1", "kind": "Service", "name": "front"}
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
