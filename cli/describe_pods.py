"""The description of a Pod, and the parts of it that a pod template has too."""

from wherry.api import times
from wherry.api.objects import Object, condition, conditions_of, dig
from wherry.api.selectors import Selector
from wherry.client.blocking import BlockingClient

from . import describe_text as text
from .describe_containers import containers, resources, seccomp
from .describe_text import Lines
from .json_text import plain_text

# For each source of a volume: its title, and for each detail the field and what its absence means.
_VOLUMES = {
    "emptyDir": (
        "EmptyDir (a temporary directory that shares a pod's lifetime)",
        {"Medium": ("medium", ""), "SizeLimit": ("sizeLimit", "<unset>")},
    ),
    "hostPath": (
        "HostPath (bare host directory volume)",
        {"Path": ("path", ""), "HostPathType": ("type", "<none>")},
    ),
    "secret": (
        "Secret (a volume populated by a Secret)",
        {"SecretName": ("secretName", ""), "Optional": ("optional", "false")},
    ),
    "configMap": (
        "ConfigMap (a volume populated by a ConfigMap)",
        {"Name": ("name", ""), "Optional": ("optional", "false")},
    ),
    "persistentVolumeClaim": (
        "PersistentVolumeClaim (a reference to a PersistentVolumeClaim in the same namespace)",
        {"ClaimName": ("claimName", ""), "ReadOnly": ("readOnly", "false")},
    ),
    "downwardAPI": ("DownwardAPI (a volume populated by information about the pod)", {}),
    "projected": ("Projected (a volume that contains injected data from multiple sources)", {}),
}
_CONTAINER_LISTS = {
    "Init Containers": "initContainers",
    "Containers": "containers",
    "Ephemeral Containers": "ephemeralContainers",
}


def pod(_: BlockingClient, thing: Object) -> Lines:
    spec, status = thing["spec"], thing.get("status", {})
    yield from text.names(thing)
    yield from text.fields(
        spec,
        {
            "Priority": "priority",
            "Priority Class Name": "priorityClassName",
            "Runtime Class Name": "runtimeClassName",
            "Service Account": "serviceAccountName",
        },
    )
    node = spec.get("nodeName")
    yield f"Node:\t{node}/{status.get('hostIP', '')}" if node else "Node:\t<none>"
    if "startTime" in status:
        yield f"Start Time:\t{text.date(status['startTime'])}"
    yield from text.labels_and_annotations(thing)
    yield from _phase(thing)
    yield from seccomp(spec)
    yield f"IP:\t{status.get('podIP', '')}"
    yield from text.section("IPs", (f"IP:\t{e['ip']}" for e in status.get("podIPs", ())), "<none>")
    yield from text.controller(thing)
    yield from text.fields(status, {"NominatedNodeName": "nominatedNodeName"})
    yield from text.section("Resources", resources(spec))
    for title, field in _CONTAINER_LISTS.items():
        yield from containers(title, spec.get(field, ()), thing)
    gates = [each["conditionType"] for each in spec.get("readinessGates", ())]
    yield from _statuses("Readiness Gates", thing, gates)
    yield from _statuses("Conditions", thing, [each["type"] for each in conditions_of(thing)])
    yield from volumes(spec)
    yield f"QoS Class:\t{status.get('qosClass', '')}"
    yield from placement(spec)
    yield from spread(spec)


def volumes(spec: Object) -> Lines:
    sections = (text.section(each["name"], _volume(each)) for each in spec.get("volumes", ()))
    return text.section("Volumes", (line for each in sections for line in each), "<none>")


def placement(spec: Object) -> Lines:
    yield from text.assignments("Node-Selectors", spec.get("nodeSelector", {}))
    tolerations = sorted(spec.get("tolerations", ()), key=lambda each: each.get("key", ""))
    yield from text.stacked("Tolerations", map(_toleration, tolerations))


def spread(spec: Object) -> Lines:
    rules = [
        f"{each['topologyKey']}:{each['whenUnsatisfiable']} when max skew {each['maxSkew']} is "
        "exceeded"
        + (f" for selector {Selector.of(each['labelSelector'])}" if "labelSelector" in each else "")
        for each in spec.get("topologySpreadConstraints", ())
    ]
    yield from text.stacked("Topology Spread Constraints", sorted(rules)) if rules else ()


def _phase(thing: Object) -> Lines:
    metadata, phase = thing["metadata"], dig(thing, "status.phase", "")
    if "deletionTimestamp" in metadata and phase not in ("Succeeded", "Failed"):
        lasted = times.age(metadata["deletionTimestamp"], times.now())
        yield f"Status:\tTerminating (lasts {lasted})"
        yield f"Termination Grace Period:\t{metadata.get('deletionGracePeriodSeconds', 0)}s"
    else:
        yield f"Status:\t{phase}"
    yield from text.fields(thing, {"Reason": "status.reason", "Message": "status.message"})


def _statuses(title: str, thing: Object, types: list[str]) -> Lines:
    rows = [f"{each} \t{condition(thing, each).get('status', '<none>')} " for each in types]
    return text.section(title, ["Type\tStatus", *rows] if rows else [])


def _volume(volume: Object) -> Lines:
    field = next((key for key in volume if key != "name"), "emptyDir")
    source: Object = volume.get(field, {})
    title, details = _VOLUMES.get(field, (field, {key: (key, "") for key in source}))
    yield f"Type:\t{title}"
    for label, (key, absent) in details.items():
        yield f"{label}:\t{plain_text(source.get(key, absent))}"
    if field == "downwardAPI":
        yield "Items:"
        for item in source.get("items", ()):
            origin = dig(item, "fieldRef.fieldPath") or dig(item, "resourceFieldRef.resource")
            yield f"  {origin} -> {item['path']}"
    for part in source.get("sources") or ():
        for key, label in (("secret", "SecretName"), ("configMap", "ConfigMapName")):
            if key in part:
                yield f"{label}:\t{part[key].get('name', '')}"
                yield f"Optional:\t{plain_text(part[key].get('optional', False))}"
        if "downwardAPI" in part:
            yield "DownwardAPI:\ttrue"
        yield from text.fields(
            part, {"TokenExpirationSeconds": "serviceAccountToken.expirationSeconds"}
        )


def _toleration(toleration: Object) -> str:
    value, effect = toleration.get("value"), toleration.get("effect")
    words = [toleration.get("key", "") + f"={value}" * bool(value) + f":{effect}" * bool(effect)]
    if toleration.get("operator") == "Exists" and not value:
        words.append("op=Exists")
    if "tolerationSeconds" in toleration:
        words.append(f"for {toleration['tolerationSeconds']}s")
    return " ".join(filter(None, words))
