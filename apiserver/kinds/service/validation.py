"""Validation of a Service. It runs after allocation, which reports what is taken or used up."""

from collections.abc import Callable, Iterator

from wherry.api.objects import Object, annotations_of, dig
from wherry.api.types import Service

from ...field_errors import FieldError, duplicate, invalid, not_allowed, required
from ..addresses import (
    is_ip,
    is_network,
    is_port,
    is_port_number,
    is_protocol,
    is_routable_ip,
    parse_ip,
)
from ..checks import (
    each,
    fields,
    is_dns_label,
    is_dns_subdomain,
    is_qualified_name,
    one_of,
    repeats,
)
from ..metadata import check_labels
from .defaults import has_address, has_health_check, is_balanced, is_exposed, is_headless

_SOURCE_RANGES = "service.beta.kubernetes.io/load-balancer-source-ranges"
_ONLY_BALANCED = "may only be used when `type` is 'LoadBalancer'"
_SET_ONCE = "may not change once set"


def validate(service: Service, old: Service | None) -> Iterator[FieldError]:
    spec = service["spec"]
    yield from _ports(spec)
    yield from _check_fields(spec, "spec")
    if spec["sessionAffinity"] == "ClientIP":
        seconds = spec["sessionAffinityConfig"]["clientIP"]["timeoutSeconds"]
        if not 0 < seconds <= 86400:
            at = "spec.sessionAffinityConfig.clientIP.timeoutSeconds"
            yield invalid(at, seconds, "must be greater than 0 and less than 86400")
    yield from _addresses(spec) if has_address(spec) else _external_name(spec)
    yield from _balancing(service)
    yield from _external_traffic(spec)
    if old is not None:
        yield from _changes(spec, old["spec"])


def validate_status(service: Service, old: Service) -> Iterator[FieldError]:
    entries, at = dig(service, "status.loadBalancer.ingress", ()), "status.loadBalancer.ingress"
    if entries and not is_balanced(old["spec"]):
        yield not_allowed(at, "may only be used when `spec.type` is 'LoadBalancer'")
        return
    for index, entry in enumerate(entries):
        yield from _check_ingress(entry, f"{at}[{index}]")
        if "ipMode" in entry and "ip" not in entry:
            yield not_allowed(f"{at}[{index}].ipMode", "may not be specified when `ip` is not set")
        elif "ipMode" in entry:
            yield from one_of("Proxy", "VIP")(entry["ipMode"], f"{at}[{index}].ipMode")
        if parse_ip(name := entry.get("hostname", "")):
            yield invalid(f"{at}[{index}].hostname", name, "must be a DNS name, not an IP address")


def _ports(spec: Object) -> Iterator[FieldError]:
    ports = spec.get("ports", ())
    if not ports and has_address(spec) and not is_headless(spec):
        yield required("spec.ports")
    for index, port in enumerate(ports):
        at = f"spec.ports[{index}]"
        if len(ports) > 1 and "name" not in port:
            yield required(f"{at}.name")
        yield from _check_port(port, at)
        if "nodePort" in port and spec["type"] == "ClusterIP":
            yield not_allowed(f"{at}.nodePort", "may not be used when `type` is 'ClusterIP'")
    for index, name in repeats(port.get("name") for port in ports):
        yield duplicate(f"spec.ports[{index}].name", name)
    pairs = ((port["protocol"], port["nodePort"]) if "nodePort" in port else () for port in ports)
    for index, (_, number) in repeats(pairs):
        yield duplicate(f"spec.ports[{index}].nodePort", number)
    for index, (protocol, number) in repeats((port["protocol"], port["port"]) for port in ports):
        yield duplicate(f"spec.ports[{index}]", {"protocol": protocol, "port": number})


def _external_name(spec: Object) -> Iterator[FieldError]:
    for field in ("clusterIPs", "ipFamilies", "ipFamilyPolicy"):
        if field in spec:
            yield not_allowed(f"spec.{field}", "may not be set for ExternalName services")
    if name := spec.get("externalName", "").removesuffix("."):
        yield from is_dns_subdomain(name, "spec.externalName")
    else:
        yield required("spec.externalName")


def _addresses(spec: Object) -> Iterator[FieldError]:
    addresses, at = spec.get("clusterIPs", ()), "spec.clusterIPs"
    if addresses and "clusterIP" not in spec:
        yield invalid(at, addresses, "must be empty when `clusterIP` is not specified")
    elif addresses and addresses[0] != spec["clusterIP"]:
        yield invalid(at, addresses, "first value must match `clusterIP`")
    for index, address in enumerate(addresses):
        if index or address != "None":
            yield from is_ip(address, f"{at}[{index}]")
        elif len(addresses) > 1:
            yield invalid(at, addresses, "'None' must be the first and only value")
        elif spec["type"] in ("NodePort", "LoadBalancer"):
            yield invalid(
                f"{at}[0]", address, f"may not be set to 'None' for {spec['type']} services"
            )
    versions = [ip.version if ip else 0 for ip in map(parse_ip, addresses[:3])]
    if len(addresses) > 2:
        yield invalid(at, addresses, "may only hold up to 2 values")
    if len(versions) > 1 and 0 not in versions and len(set(versions)) == 1:
        yield invalid(at, addresses, "may specify no more than one IP for each IP family")
    for index, version in enumerate(versions):
        if version == 6:
            yield invalid(f"{at}[{index}]", addresses, "IPv6 is not configured on this cluster")
    yield from _families(spec)


def _families(spec: Object) -> Iterator[FieldError]:
    families, policy, at = spec["ipFamilies"], spec["ipFamilyPolicy"], "spec.ipFamilyPolicy"
    yield from each(one_of("IPv4", "IPv6"))(families, "spec.ipFamilies")
    yield from (duplicate(f"spec.ipFamilies[{index}]", name) for index, name in repeats(families))
    yield from one_of("PreferDualStack", "RequireDualStack", "SingleStack")(policy, at)
    if policy == "SingleStack" and {"IPv4", "IPv6"} == set(families):
        why = "must be 'RequireDualStack' or 'PreferDualStack' when multiple IP families"
        yield invalid(at, policy, f"{why} are specified")
    elif not is_headless(spec) or "selector" in spec:
        if policy == "RequireDualStack":
            yield invalid(at, policy, "this cluster is not configured for dual-stack services")
        if "IPv6" in families:
            at = f"spec.ipFamilies[{families.index('IPv6')}]"
            yield invalid(at, "IPv6", "not configured on this cluster")


def _balancing(service: Service) -> Iterator[FieldError]:
    spec, annotations = service["spec"], annotations_of(service)
    if ranges := spec.get("loadBalancerSourceRanges"):
        at = "spec.LoadBalancerSourceRanges"
        yield from each(is_network)([text.strip() for text in ranges], at)
    elif _SOURCE_RANGES in annotations:
        at = f"metadata.annotations[{_SOURCE_RANGES}]"
        for text in annotations[_SOURCE_RANGES].split(",") if annotations[_SOURCE_RANGES] else ():
            yield from is_network(text.strip(), at)
    else:
        at = ""
    if is_balanced(spec):
        if "loadBalancerClass" in spec:
            yield from is_qualified_name(spec["loadBalancerClass"], "spec.loadBalancerClass")
        return
    if at:
        yield not_allowed(at, _ONLY_BALANCED)
    for field in ("allocateLoadBalancerNodePorts", "loadBalancerClass"):
        if field in spec:
            yield not_allowed(f"spec.{field}", _ONLY_BALANCED)


def _external_traffic(spec: Object) -> Iterator[FieldError]:
    policy, at = spec.get("externalTrafficPolicy"), "spec.externalTrafficPolicy"
    if is_exposed(spec):
        yield from _is_traffic_policy(policy, at)
    elif policy:
        yield invalid(at, policy, "may only be set for externally-accessible services")
    if "healthCheckNodePort" in spec and not has_health_check(spec):
        why = "may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'"
        yield invalid("spec.healthCheckNodePort", spec["healthCheckNodePort"], why)


def _changes(spec: Object, old: Object) -> Iterator[FieldError]:
    def changed(field: str, needs: Callable[[Object], bool]) -> bool:
        return needs(spec) and needs(old) and spec.get(field) != old.get(field)

    if changed("clusterIP", has_address) or changed("clusterIPs", has_address):
        yield invalid("spec.clusterIPs[0]", spec["clusterIPs"], _SET_ONCE)
    if changed("healthCheckNodePort", has_health_check):
        yield not_allowed("spec.healthCheckNodePort", "field is immutable")
    if changed("loadBalancerClass", is_balanced):
        yield invalid("spec.loadBalancerClass", spec.get("loadBalancerClass"), _SET_ONCE)


_is_traffic_policy = one_of("Cluster", "Local")
_check_port = fields(
    name=is_dns_label,
    port=is_port_number,
    protocol=is_protocol,
    targetPort=is_port,
    appProtocol=is_qualified_name,
)
_check_fields = fields(
    selector=check_labels,
    sessionAffinity=one_of("ClientIP", "None"),
    externalIPs=each(is_routable_ip),
    type=one_of("ClusterIP", "ExternalName", "LoadBalancer", "NodePort"),
    internalTrafficPolicy=_is_traffic_policy,
    trafficDistribution=one_of("PreferClose", "PreferSameZone", "PreferSameNode"),
)
_check_ingress = fields(ip=is_ip, hostname=is_dns_subdomain)
