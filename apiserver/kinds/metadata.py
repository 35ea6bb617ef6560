"""What must hold for every object's metadata, and for the labels and selectors inside specs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from wherry.api.facts import type_name
from wherry.api.names import NameRule, label_value, qualified_name
from wherry.api.objects import Object
from wherry.api.types import LabelSelector, OwnerReference

from ..field_errors import FieldError, invalid, not_allowed, required, too_long
from .checks import is_dns_label, is_qualified_name, obeys

MOST_ANNOTATION_BYTES = 256 * 1024
STANDARD_FINALIZERS = ("kubernetes", "orphan", "foregroundDeletion")
_LENIENT_GROUPS = (
    *("admissionregistration.k8s.io/", "apiextensions.k8s.io/", "apiregistration.k8s.io/"),
    *("coordination.k8s.io/", "node.k8s.io/", "policy/"),
)

is_label_value = obeys(label_value)


def validate_metadata(
    new: Object, old: Object | None, name_rule: NameRule, namespaced: bool
) -> Iterable[FieldError]:
    """On an update, only what changed is looked at."""
    metadata = new["metadata"]
    before = old["metadata"] if old else {}
    if (prefix := metadata.get("generateName")) and prefix != before.get("generateName"):
        yield from check_name_prefix(prefix, name_rule, "metadata.generateName")
    if old is None:
        yield from _identity(metadata, name_rule, namespaced)
    if (labels := metadata.get("labels")) and labels != before.get("labels"):
        yield from check_labels(labels, "metadata.labels")
    if (notes := metadata.get("annotations")) and notes != before.get("annotations"):
        yield from check_annotations(notes, "metadata.annotations")
    if (owners := metadata.get("ownerReferences")) and owners != before.get("ownerReferences"):
        yield from _owners(owners, "metadata.ownerReferences")
    if (finalizers := metadata.get("finalizers")) and finalizers != before.get("finalizers"):
        yield from _finalizers(finalizers, before, "metadata.finalizers")
        if _needs_finalizer_domain(new):
            for index, name in enumerate(finalizers):
                yield from check_finalizer_domain(name, f"metadata.finalizers[{index}]")


def _needs_finalizer_domain(thing: Object) -> bool:
    """Kubernetes lets custom kinds off, and those of a few groups."""
    api_version = thing.get("apiVersion", "")
    is_built_in = type_name(api_version, thing.get("kind", "")) is not None
    return is_built_in and not api_version.startswith(_LENIENT_GROUPS)


def check_name_prefix(prefix: str, name_rule: NameRule, at: str) -> list[FieldError]:
    """Letters will follow it, so it may end in a dash."""
    whole = prefix[:-2] + "a" if len(prefix) > 1 and prefix.endswith("-") else prefix
    return [invalid(at, prefix, problem) for problem in name_rule(whole)]


def check_labels(labels: Mapping[str, str], at: str) -> Iterator[FieldError]:
    for key, value in labels.items():
        for problem in qualified_name(key):
            yield invalid(at, key, problem)
        for problem in label_value(value):
            yield invalid(at, value, problem)


def check_annotations(annotations: Mapping[str, str], at: str) -> Iterator[FieldError]:
    size = 0
    for key, value in annotations.items():
        size += len(key.encode()) + len(value.encode())
        for problem in qualified_name(key.lower()):
            yield invalid(at, key, problem)
    if size > MOST_ANNOTATION_BYTES:
        yield too_long(at, MOST_ANNOTATION_BYTES)


def check_selector(selector: LabelSelector, at: str) -> Iterator[FieldError]:
    yield from check_labels(selector.get("matchLabels", {}), f"{at}.matchLabels")
    for index, term in enumerate(selector.get("matchExpressions", ())):
        here = f"{at}.matchExpressions[{index}]"
        yield from check_operator(term, here, "not a valid selector operator")
        yield from is_qualified_name(term["key"], f"{here}.key")
        for place, value in enumerate(term.get("values", ())):
            yield from is_label_value(value, f"{here}.values[{place}]")


def check_operator(term: Object, at: str, if_unknown: str) -> Iterator[FieldError]:
    """Whether a selector's term has values just when its operator needs them."""
    if term["operator"] in ("In", "NotIn"):
        if not term.get("values"):
            yield required(f"{at}.values", "must be specified when `operator` is 'In' or 'NotIn'")
    elif term["operator"] in ("Exists", "DoesNotExist"):
        if term.get("values"):
            why = "may not be specified when `operator` is 'Exists' or 'DoesNotExist'"
            yield not_allowed(f"{at}.values", why)
    else:
        yield invalid(f"{at}.operator", term["operator"], if_unknown)


def check_finalizer_domain(name: str, at: str) -> Iterator[FieldError]:
    if "/" not in name and name not in STANDARD_FINALIZERS:
        why = "name is neither a standard finalizer name nor is it fully qualified"
        yield invalid(at, name, why)


def _identity(metadata: Object, name_rule: NameRule, namespaced: bool) -> Iterator[FieldError]:
    if name := metadata.get("name"):
        for problem in name_rule(name):
            yield invalid("metadata.name", name, problem)
    else:
        yield required("metadata.name", "name or generateName is required")
    namespace = metadata.get("namespace")
    if namespaced and namespace:
        yield from is_dns_label(namespace, "metadata.namespace")
    elif namespaced:
        yield required("metadata.namespace")
    elif namespace:
        yield not_allowed("metadata.namespace", "not allowed on this type")


def _owners(owners: Sequence[OwnerReference], at: str) -> Iterator[FieldError]:
    controller = ""
    for owner in owners:
        api_version = owner["apiVersion"]
        if api_version.count("/") > 1 or not api_version.rpartition("/")[2]:
            yield invalid(f"{at}.apiVersion", api_version, "version must not be empty")
        for field in ("kind", "name", "uid"):
            if not owner.get(field):
                yield invalid(f"{at}.{field}", "", "must not be empty")
        if (api_version, owner["kind"]) == ("v1", "Event"):
            yield invalid(at, owner, "/v1, Kind=Event is disallowed from being an owner")
        if owner.get("controller"):
            this = f"{owner['kind']}/{owner['name']}"
            if controller:
                why = "Only one reference can have Controller set to true. "
                why += f'Found "true" in references for {controller} and {this}'
                yield invalid(at, owners, why)
                return  # This fault quotes the whole list: once is enough.
            controller = this


def _finalizers(finalizers: Sequence[str], before: Object, at: str) -> Iterator[FieldError]:
    for name in finalizers:
        yield from is_qualified_name(name, at)
    if "orphan" in finalizers and "foregroundDeletion" in finalizers:
        yield invalid(at, finalizers, "finalizer orphan and foregroundDeletion cannot be both set")
    added = set(finalizers).difference(before.get("finalizers", ()))
    if added and before.get("deletionTimestamp"):
        listed = ", ".join(f'"{name}"' for name in sorted(added))
        why = "no new finalizers can be added if the object is being deleted"
        yield not_allowed(at, f"{why}, found new finalizers []string{{{listed}}}")
