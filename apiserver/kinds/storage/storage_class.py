"""StorageClass: who makes a claim's volume, when, and what becomes of it afterwards."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from wherry.api.kinds import STORAGE_CLASSES
from wherry.api.objects import Json, Object, name_of
from wherry.api.types import StorageClass
from wherry.rules.volumes import IS_DEFAULT, PROVISIONER, STANDARD_CLASS, default_class

from ...field_errors import FieldError, duplicate, invalid, not_allowed, required, too_long
from ...resource import AGE, Column, Resource
from ..checks import Faults, immutable, is_qualified_name, one_of, repeats
from ..reading import text_column
from .unused import unused_in

MOST_PARAMETERS, MOST_PARAMETER_BYTES = 512, 256 * 1024
STANDARD: Json = {
    "metadata": {"name": STANDARD_CLASS, "annotations": {IS_DEFAULT: "true"}},
    "provisioner": PROVISIONER,
    "volumeBindingMode": "WaitForFirstConsumer",
}


def default(storage_class: Json) -> None:
    storage_class.setdefault("reclaimPolicy", "Delete")
    storage_class.setdefault("volumeBindingMode", "Immediate")


def validate(new: StorageClass, old: StorageClass | None) -> Iterator[FieldError]:
    yield from is_provisioner(new["provisioner"], "provisioner")
    yield from check_parameters(new.get("parameters", {}))
    yield from one_of("Delete", "Retain")(new["reclaimPolicy"], "reclaimPolicy")
    mode = new["volumeBindingMode"]
    yield from one_of("Immediate", "WaitForFirstConsumer")(mode, "volumeBindingMode")
    yield from _topologies(new.get("allowedTopologies", ()))
    if old:
        for field in "parameters", "provisioner", "reclaimPolicy":
            if new.get(field) != old.get(field):
                yield not_allowed(field, f"updates to {field} are forbidden.")
        yield from immutable(mode, old["volumeBindingMode"], "volumeBindingMode")


def is_provisioner(name: str, at: str) -> Faults:
    return is_qualified_name(name.lower(), at) if name else [required(at)]


def check_parameters(parameters: Mapping[str, str]) -> Iterator[FieldError]:
    if len(parameters) > MOST_PARAMETERS:
        yield too_long("parameters", MOST_PARAMETERS)
    if "" in parameters:
        yield invalid("parameters", "", "field can not be empty.")
    if sum(len(key) + len(value) for key, value in parameters.items()) > MOST_PARAMETER_BYTES:
        yield too_long("parameters", MOST_PARAMETER_BYTES)


def _topologies(terms: Sequence[Object]) -> Iterator[FieldError]:
    seen: set[frozenset[object]] = {frozenset()}  # Kubernetes refuses an empty term as a repeat.
    for index, term in enumerate(terms):
        at = f"allowedTopologies[{index}].matchLabelExpressions"
        rules = term.get("matchLabelExpressions", ())
        for place, rule in enumerate(rules):
            if not rule.get("values"):
                yield required(f"{at}[{place}].values")
            for position, value in repeats(rule.get("values") or ()):
                yield duplicate(f"{at}[{place}].values[{position}]", value)
            yield from is_qualified_name(rule["key"], f"{at}[{place}].key")
        for place, key in repeats(rule["key"] for rule in rules):
            yield duplicate(f"{at}[{place}].key", key)
        meaning = frozenset((rule["key"], frozenset(rule.get("values") or ())) for rule in rules)
        if meaning in seen:
            yield duplicate(at, "")
        seen.add(meaning)


def _name(storage_class: StorageClass, now: datetime) -> str:
    return name_of(storage_class) + (" (default)" if default_class([storage_class]) else "")


STORAGE_CLASS = Resource[StorageClass](
    STORAGE_CLASSES,
    short_names=["sc"],
    default=default,
    validate=validate,
    # Another provisioner's class is that provisioner's business.
    warn=lambda each: unused_in(each) if each["provisioner"] == PROVISIONER else (),
    returns_deleted=True,
    built_in=lambda _: [STANDARD],
    columns=[
        Column("Name", _name),
        text_column("Provisioner", "provisioner"),
        text_column("ReclaimPolicy", "reclaimPolicy"),
        text_column("VolumeBindingMode", "volumeBindingMode"),
        Column("AllowVolumeExpansion", lambda each, _: each.get("allowVolumeExpansion", False)),
        AGE,
    ],
)
