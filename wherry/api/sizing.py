"""The kinds of right-sizing, which Kubernetes' own server lacks, and the facts of their types.

VerticalPodAutoscaler is elsewhere an add-on's custom resource. Here it is built in, so that a
chart can still make, own and delete the add-on's definition. UsageHistory is our own.
"""

from .kinds import Kind
from .objects import Json, Object

VERTICAL_POD_AUTOSCALERS = Kind[Object](
    "autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "verticalpodautoscalers"
)
USAGE_HISTORIES = Kind[Object]("autoscaling.wherry.dev/v1", "UsageHistory", "usagehistories")

_REFERENCE, _AMOUNTS = "autoscaling.v1.CrossVersionObjectReference", "{}Quantity"

# A type of the same group is written `.Name`. `*` marks a field whose zero differs from unset.
_VERTICAL = {
    "VerticalPodAutoscaler": {
        "spec": ".VerticalPodAutoscalerSpec",
        "status": ".VerticalPodAutoscalerStatus",
    },
    "VerticalPodAutoscalerSpec": {
        "targetRef": _REFERENCE,
        "updatePolicy": "*.PodUpdatePolicy",
        "resourcePolicy": "*.PodResourcePolicy",
        "recommenders": "[].RecommenderSelector",
        "startupBoost": "*Raw",
    },
    "PodUpdatePolicy": {
        "updateMode": "string",
        "minReplicas": "*int32",
        "evictionRequirements": "[].EvictionRequirement",
        "evictAfterOOMSeconds": "*int32",
    },
    "EvictionRequirement": {"resources": "[]string", "changeRequirement": "string"},
    "PodResourcePolicy": {"containerPolicies": "[].ContainerResourcePolicy"},
    "ContainerResourcePolicy": {
        "containerName": "string",
        "mode": "string",
        "minAllowed": _AMOUNTS,
        "maxAllowed": _AMOUNTS,
        "controlledResources": "*[]string",
        "controlledValues": "string",
        "oomBumpUpRatio": "*Quantity",
        "oomMinBumpUp": "*Quantity",
        "startupBoost": "*Raw",
    },
    "RecommenderSelector": {"name": "string"},
    "VerticalPodAutoscalerStatus": {
        "recommendation": "*.RecommendedPodResources",
        "conditions": "[].VerticalPodAutoscalerCondition",
        "observedGeneration": "int64",
    },
    "RecommendedPodResources": {"containerRecommendations": "[].RecommendedContainerResources"},
    "RecommendedContainerResources": {
        "containerName": "string",
        **dict.fromkeys(("target", "lowerBound", "upperBound", "uncappedTarget"), _AMOUNTS),
    },
    "VerticalPodAutoscalerCondition": {
        **dict.fromkeys(("type", "status", "reason", "message"), "string"),
        "lastTransitionTime": "Time",
        "observedGeneration": "int64",
    },
}
_HISTORY = {
    "UsageHistory": {
        "workload": _REFERENCE,
        "workloadOwner": f"*{_REFERENCE}",
        "containers": "{}.ContainerHistory",
    },
    "ContainerHistory": {
        "first": "Time",
        "last": "Time",
        "samples": "int64",
        "cpu": "{}float",
        "memory": "{}float",
        "days": "{}.DayOfUsage",
    },
    "DayOfUsage": dict.fromkeys(
        ("cpuPeak", "memoryPeak", "periods", "throttledPeriods", "oomKills", "oomBytes"), "int64"
    ),
}


def sizing_facts() -> Json:
    """In the form of `facts.json`."""
    return {
        **_facts(VERTICAL_POD_AUTOSCALERS, "io.k8s.autoscaling.v1", "vertical.v1", _VERTICAL),
        **_facts(USAGE_HISTORIES, "dev.wherry.autoscaling.v1", "history.v1", _HISTORY),
    }


def _facts(kind: Kind[Object], package: str, prefix: str, types: dict[str, dict[str, str]]) -> Json:
    def field(spelt: str) -> Json:
        bare = spelt.lstrip("*[]{}")
        type_ = spelt.lstrip("*").removesuffix(bare) + prefix * bare.startswith(".") + bare
        return {"type": type_, "pointer": spelt.startswith("*")}

    head = {"apiVersion": "string", "kind": "string"}
    served = {
        kind.name: head | {"metadata": "meta.v1.ObjectMeta"} | types[kind.name],
        f"{kind.name}List": head | {"metadata": "meta.v1.ListMeta", "items": f"[].{kind.name}"},
    }
    return {
        f"{prefix}.{name}": {
            "openapi_name": f"{package}.{name}",
            "fields": {key: field(spelt) for key, spelt in fields.items()},
            "kinds": [[kind.api_version, name]] if name in served else [],
        }
        for name, fields in (types | served).items()
    }
