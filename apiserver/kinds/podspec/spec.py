"""Validation of a pod's spec as a whole. Its larger parts have files of their own."""

import re
from collections.abc import Iterator, Mapping, Sequence

from wherry.api.objects import Object
from wherry.api.types import PodSpec

from ...field_errors import FieldError, duplicate, invalid, required
from ..addresses import is_ip
from ..checks import (
    MAX_INT32,
    Needed,
    between,
    chosen_from,
    each,
    fields,
    is_dns_label,
    is_dns_subdomain,
    is_qualified_name,
    one_of,
    repeats,
    shaped,
)
from ..metadata import check_labels
from .containers import check_containers
from .placement import check_affinity, check_spread, check_tolerations
from .resources import check_overhead, check_pod_resources
from .security import check_host_sharing, check_os, check_pod_security, check_profile_annotations
from .volumes import check_volumes

MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"

_SEARCH_LABEL = "_?[a-z0-9]([-_a-z0-9]*[a-z0-9])?"
_search_domain = shaped(
    rf"{_SEARCH_LABEL}(\.{_SEARCH_LABEL})*",
    "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, "
    "'_', '-' or '.', and must start and end with an alphanumeric character",
    "example.com",
)


def check_spec(spec: PodSpec, at: str) -> Iterator[FieldError]:
    volumes: Object = {}
    if "volumes" in spec:
        volumes = yield from check_volumes(spec["volumes"], f"{at}.volumes")
    yield from check_containers(spec, volumes, at)
    if "resources" in spec:
        yield from check_pod_resources(spec, at)
    yield from check_host_sharing(spec, at)
    yield from _check_fields(spec, at)
    if spec["dnsPolicy"] == "None":
        if "dnsConfig" not in spec:
            yield required(f"{at}.dnsConfig", "must provide `dnsConfig` when `dnsPolicy` is None")
        elif "nameservers" not in spec["dnsConfig"]:
            why = "must provide at least one DNS nameserver when `dnsPolicy` is None"
            yield required(f"{at}.dnsConfig.nameservers", why)
    if "os" in spec:
        yield from check_os(spec, at)


def check_pod_annotations(
    annotations: Mapping[str, str], spec: PodSpec, at: str
) -> Iterator[FieldError]:
    if MIRROR_ANNOTATION in annotations and "nodeName" not in spec:
        why = "must set spec.nodeName if mirror pod annotation is set"
        yield invalid(f"{at}[{MIRROR_ANNOTATION}]", annotations[MIRROR_ANNOTATION], why)
    cost = annotations.get(_DELETION_COST, "0")
    if not re.fullmatch("0|(-|[1-9])[0-9]{0,10}(?<!-)", cost) or not -(2**31) <= int(cost) < 2**31:
        yield invalid(f"{at}[{_DELETION_COST}]", cost, "must be a 32bit integer")
    yield from check_profile_annotations(annotations, spec, at)


def _dns_config(config: Object, at: str) -> Iterator[FieldError]:
    servers, searches = config.get("nameservers", ()), config.get("searches", ())
    if len(servers) > 3:
        yield invalid(f"{at}.nameservers", servers, "must not have more than 3 nameservers")
    yield from each(is_ip)(servers, f"{at}.nameservers")
    if len(searches) > 32:
        yield invalid(f"{at}.searches", searches, "must not have more than 32 search paths")
    if len(" ".join(searches)) > 2048:
        why = "must not have more than 2048 characters (including spaces) in the search list"
        yield invalid(f"{at}.searches", searches, why)
    for index, search in enumerate(searches):
        domain = search.removesuffix(".")
        problems = ["must be no more than 253 characters"] if len(domain) > 253 else []
        for problem in problems + _search_domain(domain) if search != "." else ():
            yield invalid(f"{at}.searches[{index}]", domain, problem)
    for index, option in enumerate(config.get("options", ())):
        if "name" not in option:
            yield required(f"{at}.options[{index}]", "must not be empty")


def _scheduling_gates(gates: Sequence[Object], at: str) -> Iterator[FieldError]:
    names = [gate["name"] for gate in gates]
    yield from each(is_qualified_name)(names, at)
    yield from (duplicate(f"{at}[{index}]", name) for index, name in repeats(names))


def _resource_claims(claims: Sequence[Object], at: str) -> Iterator[FieldError]:
    for index, name in repeats(claim["name"] for claim in claims):
        yield duplicate(f"{at}[{index}].name", name)
    for index, claim in enumerate(claims):
        yield from _check_claim(claim, f"{at}[{index}]")
        sources = "`resourceClaimName`, `resourceClaimTemplateName`"
        if len(claim) == 1:
            yield invalid(f"{at}[{index}]", claim, f"must specify one of: {sources}")
        elif len(claim) == 3:
            yield invalid(f"{at}[{index}]", claim, f"at most one of {sources} may be specified")


_check_claim = fields(
    name=Needed(is_dns_label),
    resourceClaimName=is_dns_subdomain,
    resourceClaimTemplateName=is_dns_subdomain,
)
_check_fields = fields(
    resourceClaims=_resource_claims,
    restartPolicy=one_of("Always", "OnFailure", "Never"),
    dnsPolicy=one_of("ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"),
    nodeSelector=check_labels,
    securityContext=check_pod_security,
    affinity=check_affinity,
    dnsConfig=_dns_config,
    readinessGates=each(fields(conditionType=is_qualified_name)),
    schedulingGates=_scheduling_gates,
    topologySpreadConstraints=check_spread,
    serviceAccountName=is_dns_subdomain,
    nodeName=is_dns_subdomain,
    activeDeadlineSeconds=between(1, MAX_INT32),
    hostname=is_dns_label,
    subdomain=is_dns_label,
    tolerations=check_tolerations,
    hostAliases=each(fields(ip=is_ip, hostnames=each(is_dns_subdomain))),
    priorityClassName=is_dns_subdomain,
    runtimeClassName=is_dns_subdomain,
    preemptionPolicy=chosen_from("PreemptLowerPriority", "Never"),
    overhead=check_overhead,
)
