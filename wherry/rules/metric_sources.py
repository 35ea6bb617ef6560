"""Reading the metrics of a HorizontalPodAutoscaler, whose spec and status are unions by `type`."""

from wherry.api.objects import Object

# Each type, and the member of the union that it names.
MEMBERS = {
    "ContainerResource": "containerResource",
    "External": "external",
    "Object": "object",
    "Pods": "pods",
    "Resource": "resource",
}


def source_of(metric: Object) -> Object:
    """Empty for an entry of the status whose metric could not be read."""
    return metric.get(MEMBERS.get(metric.get("type", ""), "")) or {}


def measure_of(metric: Object) -> str:
    """The field of the target that counts. As in Kubernetes, the target's `type` has no say."""
    if "averageValue" in source_of(metric)["target"]:
        return "averageValue"
    return "value" if metric["type"] in ("Object", "External") else "averageUtilization"


def with_currents(autoscaler: Object) -> list[tuple[Object, Object]]:
    """Each metric of the spec, with what the status says its value is."""
    statuses = autoscaler.get("status", {}).get("currentMetrics") or []
    pairs = []
    for index, metric in enumerate(autoscaler["spec"].get("metrics", ())):
        is_known = index < len(statuses) and statuses[index].get("type") == metric["type"]
        pairs.append((metric, source_of(statuses[index]).get("current", {}) if is_known else {}))
    return pairs


def shown(values: Object, measure: str) -> str:
    """One field of a target, or of a current value."""
    if measure not in values:
        return "<unknown>"
    return f"{values[measure]}%" if measure == "averageUtilization" else str(values[measure])


def resource_metric(name: str, **target: object) -> Object:
    type_ = "AverageValue" if "averageValue" in target else "Utilization"
    return {"type": "Resource", "resource": {"name": name, "target": {"type": type_, **target}}}
