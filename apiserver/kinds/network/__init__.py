"""Endpoints, Ingresses and network policies."""

from typing import Any

from ...admission.step import Step
from ...resource import Resource
from .endpoint_slice import ENDPOINT_SLICE
from .endpoints import ENDPOINTS_RESOURCE
from .ingress import INGRESS
from .ingress_admission import IGNORED, apply_default_class, warn_of_ignored_wishes
from .ingress_class import INGRESS_CLASS
from .network_policy import NETWORK_POLICY

__all__ = ["IGNORED", "MUTATING", "RESOURCES", "VALIDATING"]

RESOURCES: list[Resource[Any]] = [
    ENDPOINTS_RESOURCE,
    ENDPOINT_SLICE,
    INGRESS_CLASS,
    INGRESS,
    NETWORK_POLICY,
]
MUTATING: list[Step] = [apply_default_class]
VALIDATING: list[Step] = [warn_of_ignored_wishes]
