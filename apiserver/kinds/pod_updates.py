"""The little that may change in a pod's spec once the pod exists."""

from collections.abc import Iterator
from itertools import islice

from wherry.api.objects import Json, Object, annotations_of, dig, editable
from wherry.api.quantity import parse_quantity
from wherry.api.types import Pod, PodSpec

from ..field_errors import FieldError, invalid, not_allowed
from .podspec.defaults import containers_in
from .podspec.spec import MIRROR_ANNOTATION, check_spec

_ONLY_THESE = (
    "pod updates may not change fields other than `spec.containers[*].image`,"
    "`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,"
    "`spec.tolerations` (only additions to existing tolerations),"
    "`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)"
)
_REQUIRED_TERMS = (
    "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
)


def check_update(pod: Pod, old: Pod) -> Iterator[FieldError]:
    if annotations_of(pod).get(MIRROR_ANNOTATION) != annotations_of(old).get(MIRROR_ANNOTATION):
        verb = "remove or update" if MIRROR_ANNOTATION in annotations_of(old) else "add"
        at = f"metadata.annotations[{MIRROR_ANNOTATION}]"
        yield not_allowed(at, f"may not {verb} mirror pod annotation")
    spec, before = pod["spec"], old["spec"]
    if spec == before:
        return
    for field in ("containers", "initContainers"):
        containers = list(containers_in(spec, (field,)))
        if len(containers) != len(list(containers_in(before, (field,)))):
            yield not_allowed(f"spec.{field}", "pod updates may not add or remove containers")
            return
    yield from _deadline(spec.get("activeDeadlineSeconds"), before.get("activeDeadlineSeconds"))
    yield from _tolerations(spec, before)
    yield from _gates(spec, before)
    gated = "schedulingGates" in before
    if gated:
        yield from _only_narrowed(spec, before)
    fixed, was = _fixed_part(spec, gated), _fixed_part(before, gated)
    if fixed != was:
        changed = ", ".join(islice(_differences(fixed, was, "spec"), 10))
        yield not_allowed("spec", f"{_ONLY_THESE}\nThis update changes {changed}")


def validate_ephemeral_containers(pod: Pod, old: Pod) -> Iterator[FieldError]:
    yield from check_spec(pod["spec"], "spec")
    if MIRROR_ANNOTATION in annotations_of(pod):
        yield not_allowed("[]", "static pods do not support ephemeral containers")
    now = {each["name"]: each for each in pod["spec"].get("ephemeralContainers", ())}
    for container in old["spec"].get("ephemeralContainers", ()):
        if now.get(name := container["name"]) != container:
            verb = "changed" if name in now else "removed"
            why = f'existing ephemeral containers "{name}" may not be {verb}\n'
            yield not_allowed("spec.ephemeralContainers", why)


def _deadline(seconds: int | None, before: int | None) -> Iterator[FieldError]:
    at = "spec.activeDeadlineSeconds"
    if before is not None and seconds is None:
        yield invalid(at, None, "must not update from a positive integer to nil value")
    elif before is not None and seconds is not None and seconds > before:
        yield invalid(at, seconds, "must be less than or equal to previous value")


def _tolerations(spec: PodSpec, before: PodSpec) -> Iterator[FieldError]:
    def identities(spec: PodSpec) -> set[tuple[object, ...]]:
        fields = ("key", "operator", "value", "effect")
        return {tuple(map(each.get, fields)) for each in spec.get("tolerations", ())}

    if not identities(before) <= identities(spec):
        why = "existing toleration can not be modified except its tolerationSeconds"
        yield not_allowed("spec.tolerations", why)


def _gates(spec: PodSpec, before: PodSpec) -> Iterator[FieldError]:
    known = {gate["name"] for gate in before.get("schedulingGates", ())}
    for index, gate in enumerate(spec.get("schedulingGates", ())):
        if gate["name"] not in known:
            why = f"only deletion is allowed, but found new scheduling gate '{gate['name']}'"
            yield not_allowed(f"spec.schedulingGates[{index}].name", why)


def _only_narrowed(spec: PodSpec, before: PodSpec) -> Iterator[FieldError]:
    """While a pod is gated, its choice of nodes may shrink."""
    selector = spec.get("nodeSelector", {})
    if not before.get("nodeSelector", {}).items() <= selector.items():
        why = "only additions to spec.nodeSelector are allowed (no mutations or deletions)"
        yield invalid("spec.nodeSelector", selector or None, why)
    terms, old_terms = dig(spec, _REQUIRED_TERMS, []), dig(before, _REQUIRED_TERMS, [])
    if old_terms and len(terms) != len(old_terms):
        why = "no additions/deletions to non-empty NodeSelectorTerms list are allowed"
        yield invalid(f"spec.{_REQUIRED_TERMS}", terms or None, why)
        return
    for index, (term, old) in enumerate(zip(terms, old_terms, strict=False)):
        if (not old and term) or any(term.get(k, [])[: len(v)] != v for k, v in old.items()):
            why = "only additions are allowed (no mutations or deletions)"
            yield invalid(f"spec.{_REQUIRED_TERMS}[{index}]", term, why)


def _fixed_part(spec: Object, gated: bool) -> Json:
    fixed = editable(spec)
    for field in ("activeDeadlineSeconds", "tolerations", "schedulingGates"):
        fixed.pop(field, None)
    for container in containers_in(fixed, ("initContainers", "containers")):
        container.pop("image", None)
    for container in containers_in(fixed):  # `1Gi` and `1073741824` are the same amount.
        for side in ("limits", "requests"):
            amounts = container["resources"].get(side, {})
            amounts.update({name: parse_quantity(amount) for name, amount in amounts.items()})
    if gated:
        fixed.pop("nodeSelector", None)
        fixed.setdefault("affinity", {}).pop("nodeAffinity", None)
    return fixed


def _differences(new: object, old: object, at: str) -> Iterator[str]:
    if isinstance(new, dict) and isinstance(old, dict):
        for field in sorted(new.keys() | old.keys()):
            yield from _differences(new.get(field), old.get(field), f"{at}.{field}")
    elif isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        for index, (item, old_item) in enumerate(zip(new, old, strict=True)):
            yield from _differences(item, old_item, f"{at}[{index}]")
    elif new != old:
        yield at
