"""Validation of a rule that names operations and resources."""

from collections.abc import Iterator, Sequence

from ..field_errors import FieldError, invalid, required
from ..kinds.checks import Check, Needed, all_of, each, fields, one_of


def _wildcard_alone(others: str) -> Check:
    why = f"if '*' is present, must not specify other {others}"
    return lambda items, at: [invalid(at, items, why)] if "*" in items and len(items) > 1 else ()


_none_empty = each(lambda text, at: () if text else [required(at)])


def _check_resources(resources: Sequence[str], at: str) -> Iterator[FieldError]:
    earlier: set[str] = set()
    for index, resource in enumerate(resources):
        plural, slash, subresource = resource.partition("/")
        for wildcard in f"{plural}/*", f"*/{subresource}":
            if slash and wildcard in earlier and wildcard != "*/*":
                why = f"if '{wildcard}' is present, must not specify {resource}"
                yield invalid(f"{at}[{index}]", resource, why)
        earlier.add(resource)
    if "*/*" in earlier and len(resources) > 1:
        yield invalid(at, resources, "if '*/*' is present, must not specify other resources")
    # As in Kubernetes, only the last name without a subresource counts: `[pods, "*"]` passes.
    plain = [resource for resource in resources if resource and "/" not in resource]
    if "*" in plain and plain[-1] != "*":
        why = "if '*' is present, must not specify other resources without subresources"
        yield invalid(at, resources, why)


_operations = each(one_of("*", "CONNECT", "CREATE", "DELETE", "UPDATE"))
check_rule: Check = fields(
    operations=Needed(all_of(_wildcard_alone("operations"), _operations)),
    apiGroups=Needed(_wildcard_alone("API groups")),
    apiVersions=Needed(all_of(_wildcard_alone("API versions"), _none_empty)),
    resources=Needed(all_of(_none_empty, _check_resources)),
    scope=one_of("*", "Cluster", "Namespaced"),
)
