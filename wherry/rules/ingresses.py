"""Which Ingresses the built-in controller serves. The API server and the nodes must agree."""

from collections.abc import Collection, Iterable

from wherry.api.objects import Key, annotations_of, name_of, namespace_of
from wherry.api.types import Ingress, IngressClass

BUILT_IN_CLASS = "wherry"
CONTROLLER = "wherry.dev/ingress"
CLASS_ANNOTATION = "kubernetes.io/ingress.class"
DEFAULT_ANNOTATION = "ingressclass.kubernetes.io/is-default-class"


def is_served(ingress: Ingress, classes: Collection[IngressClass]) -> bool:
    """One without a class counts as of the default class, since `kubectl replace` drops it."""
    name = class_of(ingress) or default_class(classes)
    return any(
        name_of(each) == name and each["spec"].get("controller") == CONTROLLER for each in classes
    )


def class_of(ingress: Ingress) -> str | None:
    return ingress["spec"].get("ingressClassName") or annotations_of(ingress).get(CLASS_ANNOTATION)


def default_class(classes: Iterable[IngressClass]) -> str | None:
    """The newest of those marked as default, but a user's own always before the built-in one."""
    marked = [each for each in classes if annotations_of(each).get(DEFAULT_ANNOTATION) == "true"]
    chosen = max(sorted(marked, key=name_of), key=_precedence, default=None)
    return name_of(chosen) if chosen else None


def tls_secrets(ingress: Ingress) -> set[Key]:
    names = (each.get("secretName") for each in ingress["spec"].get("tls", ()))
    return {Key(namespace_of(ingress), name) for name in names if name}


def _precedence(class_: IngressClass) -> tuple[bool, str]:
    return name_of(class_) != BUILT_IN_CLASS, class_["metadata"].get("creationTimestamp") or ""
