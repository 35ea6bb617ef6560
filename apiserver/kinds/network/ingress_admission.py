"""Gives a new Ingress the default class, and warns of what the built-in controller will not do."""

from collections.abc import Iterator, Sequence
from typing import cast

from wherry.api.kinds import INGRESS_CLASSES, INGRESSES
from wherry.api.objects import annotations_of, name_of
from wherry.api.types import Ingress, IngressClass
from wherry.rules.ingresses import CONTROLLER, class_of, default_class, is_served

from ...admission.step import Change, step
from ..ignored import Ignored, not_acted_on

_NO_RESOURCES = "the built-in Ingress controller leads only to Services, so requests get 503"
_NO_PARAMETERS = "the built-in Ingress controller has no parameters"
_NOT_OURS = "it is meant for another Ingress controller"
_FOREIGN = (
    *("nginx.ingress.kubernetes.io/", "ingress.kubernetes.io/", "nginx.org/", "nginx.com/"),
    *("traefik.ingress.kubernetes.io/", "alb.ingress.kubernetes.io/", "haproxy.org/"),
    *("haproxy-ingress.github.io/", "konghq.com/", "projectcontour.io/", "networking.gke.io/"),
    *("appgw.ingress.kubernetes.io/", "ingress.cilium.io/", "k8s.apisix.apache.org/"),
)

# Only for the classes that the built-in controller serves.
IGNORED = [
    Ignored("Ingress", "spec.defaultBackend.resource", _NO_RESOURCES),
    Ignored("Ingress", "spec.rules[].http.paths[].backend.resource", _NO_RESOURCES),
    Ignored("Ingress", "metadata.annotations[nginx.ingress.kubernetes.io/*]", _NOT_OURS),
    Ignored("IngressClass", "spec.parameters", _NO_PARAMETERS),
]


@step("CREATE", kinds=[INGRESSES])
async def apply_default_class(change: Change) -> None:
    if class_of(cast(Ingress, change.new)) is None:
        await change.call.server.store.sync()  # The class may come just before, in one manifest.
        if name := default_class(_classes(change)):
            change.new["spec"]["ingressClassName"] = name


@step("CREATE", "UPDATE", kinds=[INGRESSES, INGRESS_CLASSES])
async def warn_of_ignored_wishes(change: Change) -> None:
    ignored: list[tuple[str, str]] = []
    if change.kind == INGRESS_CLASSES:
        if change.new["spec"]["controller"] == CONTROLLER and "parameters" in change.new["spec"]:
            ignored.append(("spec.parameters", _NO_PARAMETERS))
    elif is_served(ingress := cast(Ingress, change.new), classes := _classes(change)):
        ignored += ignored_wishes(ingress)
    elif (
        (name := class_of(ingress)) and name not in map(name_of, classes) and default_class(classes)
    ):
        change.call.warnings.append(
            f'there is no IngressClass "{name}", so this Ingress may not be served: '
            "leave the class out to use the default one"
        )
    change.call.warnings += (not_acted_on(path, instead) for path, instead in ignored)


def ignored_wishes(ingress: Ingress) -> Iterator[tuple[str, str]]:
    for name in annotations_of(ingress):
        if name.startswith(_FOREIGN):
            yield f"metadata.annotations[{name}]", _NOT_OURS
    if "resource" in ingress["spec"].get("defaultBackend", {}):
        yield "spec.defaultBackend.resource", _NO_RESOURCES
    for index, rule in enumerate(ingress["spec"].get("rules", ())):
        for place, path in enumerate(rule["http"]["paths"] if "http" in rule else ()):
            if "resource" in path["backend"]:
                yield f"spec.rules[{index}].http.paths[{place}].backend.resource", _NO_RESOURCES


def _classes(change: Change) -> Sequence[IngressClass]:
    """With `--no-ingress`, a class of ours that an earlier start left behind does not count."""
    server = change.call.server
    return [
        each
        for each in server.store.peek_all(INGRESS_CLASSES)
        if not (server.settings.no_ingress and each["spec"]["controller"] == CONTROLLER)
    ]
