"""A HorizontalPodAutoscaler that cannot scale. Its conditions say which step fails."""

import re
from collections.abc import Iterator

from wherry.api.kinds import API_SERVICES
from wherry.api.objects import Object, condition, dig, holds

from .findings import Evidence, Finding, Fix, Level, Ref, finding, ref
from .fixes import change_spec, on, patch
from .inquiry import Inquiry
from .references import missing
from .words import count, said

_METRICS_APIS = {
    "Resource": "v1beta1.metrics.k8s.io",
    "ContainerResource": "v1beta1.metrics.k8s.io",
    "Pods": "v1beta2.custom.metrics.k8s.io",
    "Object": "v1beta2.custom.metrics.k8s.io",
    "External": "v1beta1.external.metrics.k8s.io",
}


def examine(ask: Inquiry, scaler: Object) -> Iterator[Finding]:
    me, named = ref(scaler), scaler["spec"]["scaleTargetRef"]
    target = Ref(named["kind"], me.namespace, named["name"])
    kind = ask.kind_named(named.get("apiVersion", ""), target.kind)
    able, active = condition(scaler, "AbleToScale"), condition(scaler, "ScalingActive")
    thing = ask.get(kind, me.namespace, target.name) if kind else None
    if kind and not thing:
        so, says = "the autoscaler has nothing to scale", Evidence("autoscaler", said(able))
        yield missing(ask, kind, me.namespace, target.name, so, says)
        return
    below = ask.into(thing) if thing else []
    if able.get("status") == "False":
        fix = Fix(
            f"In {me}, scaleTargetRef needs the apiVersion and kind of something that scales."
        )
        summary = f"The autoscaler cannot read or set the replicas of {target}."
        yield finding("cannot-scale", summary, Evidence("autoscaler", said(able)), fix, scope=me)
    elif active.get("status") == "False":
        yield from _inactive(ask, me, target, active)
    elif not active:
        yield finding(
            "progressing", "The autoscaler has yet to take a reading.", level=Level.WAITING
        )
    elif holds(scaler, "ScalingLimited"):
        limited, most = condition(scaler, "ScalingLimited"), scaler["spec"]["maxReplicas"]
        if limited.get("reason") == "TooManyReplicas":
            yield finding(
                "at-max-replicas",
                f"The load calls for more pods than the autoscaler's maxReplicas of {most}.",
                Evidence("autoscaler", said(limited)),
                Fix("Allow more:", patch(me, {"spec": {"maxReplicas": 2 * most}})),
                scope=me,
            )
    yield from below


def standing(scaler: Object) -> str:
    spec, now = scaler["spec"], dig(scaler, "status.currentReplicas", 0)
    target = f"{spec['scaleTargetRef']['kind'].lower()}/{spec['scaleTargetRef']['name']}"
    bounds = f"{spec.get('minReplicas', 1)} to {spec['maxReplicas']}"
    if holds(scaler, "ScalingActive"):
        return f"keeps {target} at {count(now, 'pod')}, within {bounds}"
    return f"is not scaling {target}"


def _inactive(ask: Inquiry, me: Ref, target: Ref, active: Object) -> Iterator[Finding]:
    says, reason = Evidence("autoscaler", said(active)), active.get("reason", "")
    if reason == "ScalingDisabled":
        fix = Fix("Give it a pod to measure:", on(target, "scale", "--replicas=1"))
        summary = f"{target} is scaled to 0, which turns its autoscaler off."
        yield finding("scaled-to-zero", summary, says, fix, at=target)
        return
    if found := re.search(r"missing request for (\S+)(?: in container (\S+))?", says.text):
        resource, container = found.groups()
        who = f'the container "{container}"' if container else "a container"
        requests = {"requests": {resource: "100m" if resource == "cpu" else "128Mi"}}
        change = {"containers": [{"name": container, "resources": requests}]} if container else None
        yield finding(
            "missing-request",
            f"The autoscaler measures {resource} as a share of what the pods request, and "
            f"{who} requests none.",
            says,
            change_spec(target, f"Request some {resource}", change),
            at=target,
        )
        return
    api_name = _METRICS_APIS.get(reason.removeprefix("FailedGet").removesuffix("Metric"), "")
    api = ask.peek(API_SERVICES, "", api_name)
    yield from [each.adding(says) for each in (ask.into(api) if api else ())] or [
        finding(
            "no-metrics" if api_name else "cannot-scale",
            "The autoscaler cannot work out how many pods are needed.",
            says,
            Fix(f"New pods have no readings at first. If this lasts, correct the metrics of {me}.")
            if api_name
            else Fix("Mend what it reports."),
            scope=me,
        )
    ]
