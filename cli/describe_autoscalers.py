"""The description of a HorizontalPodAutoscaler."""

from wherry.api.kinds import HORIZONTAL_POD_AUTOSCALERS
from wherry.api.objects import Object, conditions_of, dig, key_of
from wherry.client.blocking import BlockingClient
from wherry.rules.metric_sources import measure_of, shown, source_of, with_currents

from . import describe_text as text
from .describe_text import Lines


def horizontal(client: BlockingClient, thing: Object) -> Lines:
    if thing["apiVersion"] != HORIZONTAL_POD_AUTOSCALERS.api_version:
        thing = client.get(HORIZONTAL_POD_AUTOSCALERS, key_of(thing))
    spec, target = thing["spec"], thing["spec"]["scaleTargetRef"]
    yield from text.names(thing)
    yield from text.labels_and_annotations(thing)
    yield f"CreationTimestamp:\t{text.date(dig(thing, 'metadata.creationTimestamp'))}"
    yield f"Reference:\t{target['kind']}/{target['name']}"
    yield "Metrics:\t( current / target )"
    yield from text.indented(_metric(*pair) for pair in with_currents(thing))
    yield from text.fields(spec, {"Min replicas": "minReplicas", "Max replicas": "maxReplicas"})
    yield from text.section("Behavior", _behavior(spec.get("behavior", {})))
    current, desired = (dig(thing, f"status.{each}Replicas", 0) for each in ("current", "desired"))
    yield f"{target['kind']} pods:\t{current} current / {desired} desired"
    columns = "type", "status", "reason", "message"
    if rows := [[each.get(column, "") for column in columns] for each in conditions_of(thing)]:
        yield "Conditions:"
        yield from text.table("Type\tStatus\tReason\tMessage", rows)


def _metric(metric: Object, current: Object) -> str:
    source, measure = source_of(metric), measure_of(metric)
    value = shown(current, measure)
    if "metric" not in source:
        within = f' of container "{source["container"]}"' if "container" in source else ""
        title = f"resource {source['name']}{within} on pods"
        if measure == "averageUtilization":
            title += "  (as a percentage of request)"
            value += f" ({shown(current, 'averageValue')})" if measure in current else ""
    elif metric["type"] == "Pods":
        title = f'"{source["metric"]["name"]}" on pods'
    else:
        described = source.get("describedObject")
        on = f" on {described['kind']}/{described['name']}" if described else ""
        what = "value" if measure == "value" else "average value"
        title = f'"{source["metric"]["name"]}"{on} (target {what})'
    return f"{title}:\t{value} / {shown(source['target'], measure)}"


def _behavior(behavior: Object) -> Lines:
    for title, direction in ("Scale Up", "scaleUp"), ("Scale Down", "scaleDown"):
        yield from text.section(title, _rules(behavior.get(direction, {})))


def _rules(rules: Object) -> Lines:
    if "stabilizationWindowSeconds" in rules:
        yield f"Stabilization Window: {rules['stabilizationWindowSeconds']} seconds"
    if "tolerance" in rules:
        yield f"Tolerance: {rules['tolerance']}"
    if policies := rules.get("policies"):
        yield f"Select Policy: {rules.get('selectPolicy', 'Max')}"
        line = "- Type: {type}\tValue: {value}\tPeriod: {periodSeconds} seconds"
        yield from text.section("Policies", map(line.format_map, policies))
