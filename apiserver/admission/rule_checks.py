"""Validation of a rule by which a webhook or a policy names the requests that it wants."""

from collections.abc import Iterator, Sequence

from ..field_errors import FieldError, invalid, required
from ..kinds.checks import Needed, all_of, each, fields, one_of


def _star_alone(values: Sequence[str], at: str) -> Iterator[FieldError]:
    if "*" in values and len(values) > 1:
        plural = {"apiGroups": "API groups", "apiVersions": "API versions"}
        what = plural.get(at.rpartition(".")[2], "operations")
        yield invalid(at, values, f"if '*' is present, must not specify other {what}")


def _filled(text: str, at: str) -> list[FieldError]:
    return [] if text else [required(at)]


def _no_overlap(resources: Sequence[str], at: str) -> Iterator[FieldError]:
    seen: set[str] = set()
    for index, name in enumerate(resources):
        resource, slash, subresource = name.partition("/")
        for wider in (f"{resource}/*", f"*/{subresource}") if slash else ():
            if wider in seen and wider != "*/*":
                why = f"if '{wider}' is present, must not specify {name}"
                yield invalid(f"{at}[{index}]", name, why)
        seen.add(name)
    if "*/*" in seen and len(resources) > 1:
        yield invalid(at, resources, "if '*/*' is present, must not specify other resources")
    if "*" in seen and any(name not in ("", "*") and "/" not in name for name in resources):
        why = "if '*' is present, must not specify other resources without subresources"
        yield invalid(at, resources, why)


check_rule = fields(
    operations=Needed(
        all_of(_star_alone, each(one_of("*", "CONNECT", "CREATE", "DELETE", "UPDATE")))
    ),
    apiGroups=Needed(_star_alone),
    apiVersions=Needed(all_of(_star_alone, each(_filled))),
    resources=Needed(all_of(each(_filled), _no_overlap)),
    scope=one_of("*", "Cluster", "Namespaced"),
)
