"""A Service's defaults, and what it keeps or gives up when it is updated.

A manifest does not hold what the server filled in. So an update that leaves such a field out keeps
it, and a change of type drops what the new type cannot have, unless the user changed that too.
"""

from wherry.api.objects import Json, Object, clone
from wherry.api.types import Service

STICKY_SECONDS = 3 * 3600


def default(service: Json) -> None:
    spec = service["spec"]
    type_ = spec.setdefault("type", "ClusterIP")
    affinity = spec.setdefault("sessionAffinity", "None")
    if affinity == "None":
        spec.pop("sessionAffinityConfig", None)
    elif affinity == "ClientIP":
        config = spec.setdefault("sessionAffinityConfig", {}).setdefault("clientIP", {})
        config.setdefault("timeoutSeconds", STICKY_SECONDS)
    for port in spec.get("ports", ()):
        port.setdefault("protocol", "TCP")
        port["targetPort"] = port.get("targetPort") or port["port"]
    if is_exposed(spec):
        spec.setdefault("externalTrafficPolicy", "Cluster")
    if type_ != "ExternalName":
        spec.setdefault("internalTrafficPolicy", "Cluster")
    if type_ == "LoadBalancer":
        spec.setdefault("allocateLoadBalancerNodePorts", True)
        for ingress in service["status"].get("loadBalancer", {}).get("ingress", ()):
            if "ip" in ingress:
                ingress.setdefault("ipMode", "VIP")


def prepare(service: Json, old: Service | None) -> None:
    spec, before = service["spec"], old["spec"] if old else {}
    if old is None:
        service["status"] = {"loadBalancer": {}}
    else:
        _keep_allocated(spec, before)
    _align_addresses(spec, before)
    if old is not None:
        _drop_unneeded(spec, before)
    if spec["type"] != "LoadBalancer":
        service["status"] = {**service["status"], "loadBalancer": {}}
    if has_address(spec):
        _default_families(spec, before)
    else:
        spec.pop("internalTrafficPolicy", None)


def has_address(spec: Object) -> bool:
    """Whether it has a `clusterIP`, be that `None`."""
    return spec.get("type") != "ExternalName"


def is_headless(spec: Object) -> bool:
    return spec.get("clusterIP") == "None"


def is_balanced(spec: Object) -> bool:
    return spec.get("type") == "LoadBalancer"


def has_node_ports(spec: Object) -> bool:
    return spec.get("type") in ("NodePort", "LoadBalancer")


def has_health_check(spec: Object) -> bool:
    return is_balanced(spec) and spec.get("externalTrafficPolicy") == "Local"


def is_exposed(spec: Object) -> bool:
    return has_node_ports(spec) or (spec.get("type") == "ClusterIP" and "externalIPs" in spec)


def node_ports(spec: Object) -> set[int]:
    return {port["nodePort"] for port in spec.get("ports", ()) if "nodePort" in port}


def _keep_allocated(spec: Json, before: Object) -> None:
    for needs, field in (
        (has_address, "clusterIP"),
        (has_address, "clusterIPs"),
        (has_health_check, "healthCheckNodePort"),
    ):
        if needs(spec) and needs(before) and field in before:
            spec.setdefault(field, clone(before[field]))
    if has_node_ports(spec) and has_node_ports(before):
        asked = node_ports(spec)
        held = {port.get("name"): port.get("nodePort") for port in before.get("ports", ())}
        for port in spec.get("ports", ()):
            if (number := held.get(port.get("name"))) and number not in asked:
                port.setdefault("nodePort", number)


def _align_addresses(spec: Json, before: Object) -> None:
    """Older clients know only `clusterIP`, so `clusterIPs` follows it unless it was set too."""
    address = spec.get("clusterIP")
    if address != before.get("clusterIP") and spec.get("clusterIPs") == before.get("clusterIPs"):
        spec.pop("clusterIPs", None)
    if address:
        spec.setdefault("clusterIPs", [address])


def _drop_unneeded(spec: Json, before: Object) -> None:
    for needs, fields in (
        (has_address, ("clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy")),
        (has_health_check, ("healthCheckNodePort",)),
        (is_balanced, ("allocateLoadBalancerNodePorts", "loadBalancerClass")),
        (is_exposed, ("externalTrafficPolicy",)),
    ):
        if needs(before) and not needs(spec):
            for field in fields:
                if spec.get(field) == before.get(field):
                    spec.pop(field, None)
    if (
        has_node_ports(before)
        and not has_node_ports(spec)
        and node_ports(spec) <= node_ports(before)
    ):
        for port in spec.get("ports", ()):
            port.pop("nodePort", None)


def _default_families(spec: Json, before: Object) -> None:
    # With no address and no selector it only names endpoints, which may be of either family.
    only_names = is_headless(spec) and "selector" not in spec
    usual = "RequireDualStack" if only_names else "SingleStack"
    policy = spec.setdefault("ipFamilyPolicy", before.get("ipFamilyPolicy", usual))
    families = spec.setdefault("ipFamilies", ["IPv4"])
    if policy == "SingleStack" and families == before.get("ipFamilies"):
        del families[1:]
    elif policy != "SingleStack" and only_names and len(families) == 1:
        families.append("IPv6" if families[0] == "IPv4" else "IPv4")
