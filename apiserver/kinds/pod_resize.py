"""`pods/resize`: the one way to change the CPU and memory of a pod that exists."""

from collections.abc import Iterator

from wherry.api.objects import Json, Object, clone, dig
from wherry.api.types import Pod
from wherry.rules.pods import is_sidecar
from wherry.rules.resources import amounts, qos_class

from ..field_errors import FieldError, invalid, not_allowed
from ..resource import Part
from .podspec.spec import check_spec

_LISTS = ("containers", "initContainers")
_RESIZABLE = ("cpu", "memory")


def prepare(pod: Json, old: Object) -> None:
    """All else that the write says of a container is ignored."""
    for field in _LISTS:
        if not _names(pod, field) or _names(pod, field) != _names(old, field):
            continue
        sent, pod["spec"][field] = pod["spec"][field], clone(old["spec"][field])
        for container, wish in zip(pod["spec"][field], sent, strict=True):
            container.pop("resizePolicy", None)
            container |= {key: wish[key] for key in ("resources", "resizePolicy") if key in wish}


def validate(pod: Pod, old: Pod) -> Iterator[FieldError]:
    if other := [field for field in _LISTS if _names(pod, field) != _names(old, field)]:
        why = "containers may not be added, removed, renamed or reordered on resize"
        yield from (not_allowed(f"spec.{field}", why) for field in other)
        return
    yield from check_spec(pod["spec"], "spec")
    if old["spec"].get("resources"):
        yield not_allowed("spec", "pods with pod-level resources cannot be resized")
    if qos_class(pod["spec"]) != (before := qos_class(old["spec"])):
        yield invalid("spec", before, "Pod QOS Class may not change as a result of resizing")
    for field in _LISTS:
        pairs = zip(dig(pod["spec"], field, ()), dig(old["spec"], field, ()), strict=True)
        for index, (container, was) in enumerate(pairs):
            if field == "containers" or is_sidecar(was):
                yield from _change(
                    container["resources"], was["resources"], f"spec.{field}[{index}]"
                )
            elif container != was:
                yield not_allowed("spec", "resources for non-sidecar init containers are immutable")


def _change(new: Object, old: Object, at: str) -> Iterator[FieldError]:
    for side in "requests", "limits":
        if old.get(side, {}).keys() - new.get(side, {}).keys():
            yield not_allowed(f"{at}.resources.{side}", f"resource {side} cannot be removed")
    if _fixed_part(new) != _fixed_part(old):
        yield not_allowed("spec", "only cpu and memory resources are mutable")


def _fixed_part(resources: Object) -> object:
    return resources.get("claims"), [
        {name: n for name, n in amounts(resources.get(side, {})).items() if name not in _RESIZABLE}
        for side in ("requests", "limits")
    ]


def _names(pod: Object, field: str) -> list[str]:
    return [container["name"] for container in pod["spec"].get(field) or ()]


# A write to the whole pod that changes these is refused, not ignored.
RESIZE = Part[Pod](
    "resize", [f"spec.{field}" for field in _LISTS], validate, prepare, exclusive=False
)
