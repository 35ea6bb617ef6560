"""ValidatingAdmissionPolicy: rules on writes, which the server runs itself, with no webhook."""

from typing import Any

from ...admission.step import Step
from ...resource import Resource
from .admission import enforce_policies, need_right_to_params
from .binding_kind import BINDING
from .policy_kind import POLICY

RESOURCES: list[Resource[Any]] = [POLICY, BINDING]
MUTATING: list[Step] = []
VALIDATING: list[Step] = [need_right_to_params, enforce_policies]
