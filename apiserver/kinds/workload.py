"""What the kinds that keep pods running have in common: a selector, a template and counts."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from wherry.api.objects import Object, dig, labels_of
from wherry.api.selectors import Selector

from ..field_errors import MOST_ERRORS, FieldError, invalid, not_allowed, not_supported, required
from ..resource import Column
from .checks import immutable, not_negative, shaped
from .metadata import check_selector
from .podspec.template import check_template

_percentage = shaped(
    "[0-9]+%",
    "a valid percent string must be a numeric string followed by an ending '%'",
    "1%",
    "93%",
)


def check_replicated(spec: Object, old: Object | None, noun: str) -> Iterator[FieldError]:
    """The spec of a workload whose pods run for ever. An unchanged template is not read again."""
    yield from not_negative(spec["replicas"], "spec.replicas")
    yield from not_negative(spec.get("minReadySeconds", 0), "spec.minReadySeconds")
    selector, template = spec.get("selector"), spec["template"]
    if old is not None:
        yield from immutable(selector, old.get("selector"), "spec.selector")
        if selector == old.get("selector") and template == old["template"]:
            return
    if selector is None:
        yield required("spec.selector")
    elif faults := list(islice(check_selector(selector, "spec.selector"), MOST_ERRORS)):
        yield from faults
        yield invalid("spec.selector", selector, "invalid label selector")
        return
    elif not selector:
        yield invalid("spec.selector", selector, f"empty selector is invalid for {noun}")
    if not Selector.of(selector).matches(labels_of(template)):
        why = "`selector` does not match template `labels`"
        yield invalid("spec.template.metadata.labels", labels_of(template) or None, why)
    yield from check_template(template, "spec.template")
    if (policy := template["spec"]["restartPolicy"]) != "Always":
        yield not_supported("spec.template.spec.restartPolicy", policy, ["Always"])
    if "activeDeadlineSeconds" in template["spec"]:
        why = "activeDeadlineSeconds in ReplicaSet is not Supported"
        yield not_allowed("spec.template.spec.activeDeadlineSeconds", why)


def check_counts(status: Object, parts: Sequence[str]) -> Iterator[FieldError]:
    """No count is negative, and none of `parts` is more than all the replicas."""
    for field, count in status.items():
        if isinstance(count, int):
            yield from not_negative(count, f"status.{field}")
    for field in parts:
        if (count := status.get(field, 0)) > status.get("replicas", 0):
            why = "cannot be greater than status.replicas"
            yield invalid(f"status.{field}", count, why)
    if (available := status.get("availableReplicas", 0)) > status.get("readyReplicas", 0):
        yield invalid("status.availableReplicas", available, "cannot be greater than readyReplicas")


def check_count_or_percentage(value: int | str, at: str) -> Iterator[FieldError]:
    if isinstance(value, str):
        yield from (invalid(at, value, problem) for problem in _percentage(value))
    else:
        yield from not_negative(value, at)


def number_in(value: int | str) -> int:
    """The count, or the figure of a percentage. What is neither reads as 0."""
    if isinstance(value, int):
        return value
    figure = re.fullmatch("0*([0-9]{1,18})[0-9]*%?", value)
    return int(figure[1]) if figure else 0


def selector_text(workload: Object) -> str:
    return str(Selector.of(workload["spec"].get("selector") or {}))


def _of_containers(name: str, field: str) -> Column[Any]:
    def cell(workload: Object, _: object) -> str:
        containers = dig(workload, "spec.template.spec.containers", ())
        return ",".join(container.get(field, "") for container in containers)

    return Column(name, cell, wide=True)


TEMPLATE_COLUMNS = (_of_containers("Containers", "name"), _of_containers("Images", "image"))
SELECTOR_COLUMN = Column[Any]("Selector", lambda workload, _: selector_text(workload), wide=True)
