"""Checks and cells that several of these kinds have in common."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from wherry.api.objects import Object, dig, labels_of
from wherry.api.selectors import Selector
from wherry.api.types import PodTemplateSpec

from ...field_errors import MOST_ERRORS, FieldError, invalid, not_allowed, not_supported
from ...resource import Column
from ..checks import Faults, not_negative
from ..metadata import check_selector
from ..podspec.template import check_template
from ..reading import NONE


def check_selection(spec: Object, noun: str = "") -> Iterator[FieldError]:
    """The selector is sound and matches the template. With a `noun`, it may not be empty."""
    selector, labels = spec.get("selector"), labels_of(spec["template"])
    if faults := list(islice(check_selector(selector or {}, "spec.selector"), MOST_ERRORS)):
        yield from faults
        if noun == "statefulset":  # Of these kinds, Kubernetes names the whole field only here.
            yield invalid("spec.selector", selector, "invalid label selector")
        return
    if selector == {} and noun:
        yield invalid("spec.selector", selector, f"empty selector is invalid for {noun}")
    if not Selector.of(selector).matches(labels):
        yield mismatch(labels)


def mismatch(labels: Mapping[str, str]) -> FieldError:
    why = "`selector` does not match template `labels`"
    return invalid("spec.template.metadata.labels", labels or None, why)


def check_everlasting(template: PodTemplateSpec, kind: str) -> Iterator[FieldError]:
    """The template of pods that never finish."""
    yield from check_template(template, "spec.template")
    if (policy := template["spec"]["restartPolicy"]) != "Always":
        yield not_supported("spec.template.spec.restartPolicy", policy, ["Always"])
    if "activeDeadlineSeconds" in template["spec"]:
        why = f"activeDeadlineSeconds in {kind} is not Supported"
        yield not_allowed("spec.template.spec.activeDeadlineSeconds", why)


def check_no_negatives(status: Object) -> Iterator[FieldError]:
    for field, count in status.items():
        if isinstance(count, int):
            yield from not_negative(count, f"status.{field}")


def check_collisions(status: Object, old: Object) -> Faults:
    before, after = old.get("collisionCount"), status.get("collisionCount")
    if before is not None and (after is None or after < before):
        return [invalid("status.collisionCount", after or 0, "cannot be decremented")]
    return ()


def container_columns(template_at: str, wide: bool = True) -> list[Column[Any]]:
    def column(name: str, field: str) -> Column[Any]:
        def cell(thing: Object, _: object) -> str:
            containers = dig(thing, f"{template_at}.spec.containers", ())
            return ",".join(container.get(field, "") for container in containers)

        return Column(name, cell, wide=wide)

    return [column("Containers", "name"), column("Images", "image")]


def labels_column(name: str, path: str, wide: bool = False) -> Column[Any]:
    return Column(
        name, lambda thing, _: str(Selector.equal_to(dig(thing, path, {}))) or NONE, wide=wide
    )
