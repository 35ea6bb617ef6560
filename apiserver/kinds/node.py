"""Node. Its kubelet registers it with a status, so a create keeps the status that it is given."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from wherry.api.kinds import NODES
from wherry.api.objects import Json, condition, labels_of
from wherry.api.types import Node, NodeSpec, NodeStatus, Taint

from ..field_errors import FieldError, duplicate, invalid, not_allowed, required
from ..resource import AGE, NAME, Column, Part, Resource
from ..streams.proxy import NODE_PROXY
from .addresses import is_network, parse_network
from .checks import each, is_qualified_name, one_of, repeats
from .ignored import ignored_in
from .metadata import is_label_value
from .podspec.defaults import round_up
from .podspec.placement import TAINT_EFFECTS
from .podspec.resources import check_amount
from .reading import NONE, flag_field, text_column

_ROLE_PREFIX = "node-role.kubernetes.io/"
_UNKNOWN = "<unknown>"


def default(node: Json) -> None:
    spec, status = node["spec"], node["status"]
    if cidr := spec.get("podCIDR"):  # Where the two disagree, the older field wins.
        if spec.get("podCIDRs", [""])[0] != cidr:
            spec["podCIDRs"] = [cidr]
    elif spec.get("podCIDRs", [""])[0]:
        spec["podCIDR"] = spec["podCIDRs"][0]
    if "capacity" in status:
        round_up(status["capacity"])
        status.setdefault("allocatable", dict(status["capacity"]))
    round_up(status.get("allocatable", {}))


def prepare(node: Json, old: Node | None) -> None:
    node["spec"].pop("configSource", None)  # Kubernetes has removed the feature.
    if old is None:
        node["status"].pop("config", None)


def validate(node: Node, old: Node | None) -> Iterator[FieldError]:
    spec = node["spec"]
    yield from _taints(spec.get("taints", ()))
    yield from _ranges(spec.get("podCIDRs", ()))
    if old is None:
        yield from _amounts(node["status"])
    else:
        yield from _set_once(spec, old["spec"])


def validate_status(node: Node, old: Node) -> Iterator[FieldError]:
    yield from _amounts(node["status"])
    addresses = node["status"].get("addresses", ())
    for index, _ in repeats((one["type"], one["address"]) for one in addresses):
        yield duplicate(f"status.addresses[{index}]", addresses[index])


def _taints(taints: Sequence[Taint]) -> Iterator[FieldError]:
    at = "metadata.taints"  # Kubernetes names them so, from the days when they were an annotation.
    for index, taint in enumerate(taints):
        yield from is_qualified_name(taint["key"], f"{at}[{index}].key")
        yield from is_label_value(taint.get("value", ""), f"{at}[{index}].value")
        if taint["effect"]:
            yield from one_of(*TAINT_EFFECTS)(taint["effect"], f"{at}[{index}].effect")
        else:
            yield required(f"{at}[{index}].effect")
    for index, _ in repeats((taint["key"], taint["effect"]) for taint in taints):
        fault = duplicate(f"{at}[{index}]", taints[index])
        message = f"{fault.message}: taints must be unique by key and effect pair"
        yield FieldError(fault.field, fault.reason, message)


def _ranges(cidrs: Sequence[str]) -> Iterator[FieldError]:
    yield from each(is_network)(cidrs, "spec.podCIDRs")
    families = {network.version for network in map(parse_network, cidrs[:2]) if network}
    if len(cidrs) > max(len(families), 1):
        why = "may specify no more than one CIDR for each IP family"
        yield invalid("spec.podCIDRs", cidrs, why)


def _amounts(status: NodeStatus) -> Iterator[FieldError]:
    for name, amount in status.get("capacity", {}).items():
        yield from check_amount(name, amount, f"status.capacity.{name}")
    for name, amount in status.get("allocatable", {}).items():
        yield from check_amount(name, amount, f"status.allocatable.{name}")


def _set_once(spec: NodeSpec, old: NodeSpec) -> Iterator[FieldError]:
    for field, called in (("podCIDRs", "podCIDR"), ("providerID", "providerID")):
        if field in old and spec.get(field) != old.get(field):
            why = f'node updates may not change {called} except from "" to valid'
            yield not_allowed(f"spec.{field}", why)
    if spec.get("externalID") != old.get("externalID"):
        yield not_allowed("spec.externalID", "may not be updated")


def _status(node: Node, now: datetime) -> str:
    ready = condition(node, "Ready")
    word = "Unknown" if not ready else "Ready" if ready["status"] == "True" else "NotReady"
    return f"{word},SchedulingDisabled" if node["spec"].get("unschedulable") else word


def _roles(node: Node, now: datetime) -> str:
    labels = labels_of(node)
    roles = {key.removeprefix(_ROLE_PREFIX) for key in labels if key.startswith(_ROLE_PREFIX)}
    return ",".join(sorted(filter(None, roles | {labels.get("kubernetes.io/role", "")}))) or NONE


def _address(node: Node, type_: str) -> str:
    addresses = node["status"].get("addresses", ())
    return next((each["address"] for each in addresses if each["type"] == type_), NONE)


NODE = Resource[Node](
    NODES,
    short_names=["no"],
    subresources=[NODE_PROXY, Part("status", ["status", "metadata"], validate_status)],
    default=default,
    prepare=prepare,
    validate=validate,
    warn=lambda node: ignored_in("Node", node),
    status_on_create=True,
    columns=[
        NAME,
        Column("Status", _status),
        Column("Roles", _roles),
        AGE,
        text_column("Version", "status.nodeInfo.kubeletVersion"),
        Column("Internal-IP", lambda node, _: _address(node, "InternalIP"), wide=True),
        Column("External-IP", lambda node, _: _address(node, "ExternalIP"), wide=True),
        text_column("OS-Image", "status.nodeInfo.osImage", _UNKNOWN, wide=True),
        text_column("Kernel-Version", "status.nodeInfo.kernelVersion", _UNKNOWN, wide=True),
        text_column(
            "Container-Runtime", "status.nodeInfo.containerRuntimeVersion", _UNKNOWN, wide=True
        ),
    ],
    fields={"spec.unschedulable": flag_field("spec.unschedulable")},
)
