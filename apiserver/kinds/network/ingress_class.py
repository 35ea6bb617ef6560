"""IngressClass: names the controller that serves some Ingresses."""

import re
from collections.abc import Iterator
from datetime import datetime

from wherry.api.kinds import INGRESS_CLASSES
from wherry.api.names import path_segment
from wherry.api.objects import Json, Object
from wherry.api.types import IngressClass
from wherry.rules.ingresses import BUILT_IN_CLASS, CONTROLLER, DEFAULT_ANNOTATION

from ...field_errors import FieldError, invalid, not_allowed, required, too_long
from ...resource import AGE, NAME, Column, Resource
from ...settings import Settings
from ..checks import Needed, fields, immutable, is_dns_label, is_dns_subdomain, obeys, one_of
from ..reading import NONE, text_column

MOST_CONTROLLER_BYTES = 250
_PATH = r"[A-Za-z0-9/\-._~%!$&'()*+,;=:]+"

check_typed_reference = fields(
    apiGroup=is_dns_subdomain, kind=Needed(obeys(path_segment)), name=Needed(obeys(path_segment))
)


def default(class_: Json) -> None:
    parameters = class_["spec"].get("parameters")
    if parameters and parameters["scope"] is None:
        parameters["scope"] = "Cluster"


def validate(class_: IngressClass, old: IngressClass | None) -> Iterator[FieldError]:
    spec, at = class_["spec"], "spec.controller"
    controller = spec.get("controller", "")
    if len(controller.encode()) > MOST_CONTROLLER_BYTES:
        yield too_long(at, MOST_CONTROLLER_BYTES)
    yield from _controller(controller, at)
    if "parameters" in spec:
        yield from _parameters(spec["parameters"], "spec.parameters")
    if old is not None:
        yield from immutable(controller, old["spec"]["controller"], at)


def built_in(settings: Settings) -> Iterator[Json]:
    if not settings.no_ingress:
        yield {
            "metadata": {"name": BUILT_IN_CLASS, "annotations": {DEFAULT_ANNOTATION: "true"}},
            "spec": {"controller": CONTROLLER},
        }


def _controller(text: str, at: str) -> Iterator[FieldError]:
    domain, _, path = text.partition("/")
    if not text:
        yield required(at)
    elif not domain or not path:
        yield invalid(at, text, 'must be a domain-prefixed path (such as "acme.io/foo")')
    else:
        yield from is_dns_subdomain(domain, at)
        if not re.fullmatch(_PATH, path):
            yield invalid(at, path, f"Invalid path (regex used for validation is '{_PATH}')")


def _parameters(parameters: Object, at: str) -> Iterator[FieldError]:
    yield from check_typed_reference(parameters, at)
    scope, namespace = parameters["scope"], parameters.get("namespace")
    yield from one_of("Cluster", "Namespace")(scope, f"{at}.scope")
    if scope == "Namespace" and namespace is None:
        yield required(f"{at}.namespace", "`parameters.scope` is set to 'Namespace'")
    elif scope == "Namespace":
        yield from is_dns_label(namespace, f"{at}.namespace")
    elif scope == "Cluster" and namespace is not None:
        yield not_allowed(f"{at}.namespace", "`parameters.scope` is set to 'Cluster'")


def _shown_parameters(class_: IngressClass, now: datetime) -> str:
    if not (parameters := class_["spec"].get("parameters")):
        return NONE
    group = f".{parameters['apiGroup']}" if "apiGroup" in parameters else ""
    return f"{parameters['kind']}{group}/{parameters['name']}"


INGRESS_CLASS = Resource[IngressClass](
    INGRESS_CLASSES,
    default=default,
    validate=validate,
    generation=lambda class_: class_["spec"],
    columns=[
        NAME,
        text_column("Controller", "spec.controller"),
        Column("Parameters", _shown_parameters),
        AGE,
    ],
    built_in=built_in,
)
