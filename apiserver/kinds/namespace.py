"""Namespace. Once deleted it stays, Terminating, until a controller has emptied it."""

from collections.abc import Iterator

from wherry.api.extensions import NODE_LEASE_NAMESPACE
from wherry.api.kinds import NAMESPACES
from wherry.api.names import dns_label
from wherry.api.objects import Json, is_deleting
from wherry.api.types import Namespace

from ..field_errors import FieldError, invalid
from ..resource import AGE, NAME, Part, Resource
from ..settings import Settings
from .checks import is_qualified_name
from .metadata import check_finalizer_domain
from .reading import text_column, text_fields

BUILT_IN = ("default", "kube-system", "kube-public", NODE_LEASE_NAMESPACE)
NAME_LABEL = "kubernetes.io/metadata.name"


def default(namespace: Json) -> None:
    metadata = namespace["metadata"]
    if name := metadata.get("name"):
        metadata.setdefault("labels", {})[NAME_LABEL] = name
    namespace.setdefault("status", {}).setdefault("phase", "Active")


def prepare(namespace: Json, old: Namespace | None) -> None:
    if old is None:
        namespace["status"] = {}
        default(namespace)  # Again, for a generated name is known only now.
        finalizers = namespace["spec"].setdefault("finalizers", [])
        if "kubernetes" not in finalizers:
            finalizers.append("kubernetes")


def validate(namespace: Namespace, old: Namespace | None) -> Iterator[FieldError]:
    for name in namespace["spec"].get("finalizers", ()):
        yield from is_qualified_name(name, "spec.finalizers")
        yield from check_finalizer_domain(name, "spec.finalizers")


def validate_status(namespace: Namespace, old: Namespace) -> Iterator[FieldError]:
    phase = namespace["status"].get("phase", "")
    expected, when = ("Terminating", "not empty") if is_deleting(old) else ("Active", "empty")
    if phase != expected:
        why = f"may only be '{expected}' if `deletionTimestamp` is {when}"
        yield invalid("status.Phase", phase, why)


def mark_deleting(namespace: Json) -> None:
    namespace["status"]["phase"] = "Terminating"


def built_in(settings: Settings) -> Iterator[Json]:
    for name in BUILT_IN:
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


NAMESPACE = Resource[Namespace](
    NAMESPACES,
    short_names=["ns"],
    verbs=("create", "delete", "get", "list", "patch", "update", "watch"),
    subresources=[
        Part("finalize", ["spec.finalizers", "metadata"], validate, verbs=["update"]),
        Part("status", ["status", "metadata"], validate_status),
    ],
    name_rule=dns_label,
    default=default,
    prepare=prepare,
    validate=validate,
    mark_deleting=mark_deleting,
    held=lambda namespace: namespace["spec"].get("finalizers"),
    returns_deleted=True,
    columns=[NAME, text_column("Status", "status.phase"), AGE],
    fields=text_fields("status.phase"),
    built_in=built_in,
)
