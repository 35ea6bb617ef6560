"""CustomResourceDefinition, as a kind. `registry.py` serves what the stored ones define."""

from collections.abc import Iterator
from typing import Any

from wherry.api import times
from wherry.api.kinds import CUSTOM_RESOURCE_DEFINITIONS
from wherry.api.objects import Json, conditions_of, dig, with_condition

from ..resource import NAME, Column, Part, Resource
from ..webhooks.client_config import default_client_config
from .definition_checks import validate, validate_status
from .schema_checks import unknown_formats
from .status import CLEANUP, terminating


def default(definition: Json) -> None:
    spec = definition["spec"]
    if kind := spec["names"]["kind"]:
        spec["names"].setdefault("singular", kind.lower())
        spec["names"].setdefault("listKind", f"{kind}List")
    conversion = spec.setdefault("conversion", {"strategy": "None"})
    if config := dig(conversion, "webhook.clientConfig"):
        default_client_config(config)


def prepare(definition: Json, _: Json | None) -> None:
    """Once a version has been the storage version, objects may be stored in it."""
    status, stored = definition["status"], definition["status"].get("storedVersions") or []
    storage = [each["name"] for each in definition["spec"]["versions"] or () if each["storage"]]
    if storage and storage[0] not in stored:
        status["storedVersions"] = [*stored, storage[0]]


def warn(definition: Json) -> Iterator[str]:
    for version in definition["spec"]["versions"]:
        for name in dict.fromkeys(unknown_formats(version["schema"]["openAPIV3Schema"])):
            yield f'unrecognized format "{name}"'


def mark_deleting(definition: Json) -> None:
    if CLEANUP not in (finalizers := definition["metadata"].setdefault("finalizers", [])):
        finalizers.append(CLEANUP)
    why = "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon"
    pending = terminating("InstanceDeletionPending", why)
    conditions = with_condition(conditions_of(definition), pending, times.now())
    definition["status"]["conditions"] = conditions


CUSTOM_RESOURCE_DEFINITION = Resource[Any](
    CUSTOM_RESOURCE_DEFINITIONS,
    short_names=["crd", "crds"],
    categories=["api-extensions"],
    subresources=[Part("status", ["status"], validate_status)],
    default=default,
    prepare=prepare,
    validate=validate,
    warn=warn,
    generation=lambda definition: definition["spec"],
    update_needs_version=True,
    mark_deleting=mark_deleting,
    returns_deleted=True,
    columns=[NAME, Column("Created At", lambda d, _: d["metadata"]["creationTimestamp"], "date")],
)
