"""What lets teams share a cluster: quotas, limits, budgets, priorities and Pod Security."""

from typing import Any

from ...admission.step import Step
from ...resource import Resource
from .budget import POD_DISRUPTION_BUDGET
from .limit_admission import give_default_resources, keep_within_limits
from .limit_range import LIMIT_RANGE
from .pod_security import advise_on_template, check_namespace_policy, secure_pod
from .priority_class import PRIORITY_CLASS, allow_one_default, keep_system_classes
from .quota import RESOURCE_QUOTA
from .quota_admission import charge_quotas

RESOURCES: list[Resource[Any]] = [
    LIMIT_RANGE,
    RESOURCE_QUOTA,
    POD_DISRUPTION_BUDGET,
    PRIORITY_CLASS,
]
MUTATING: list[Step] = [give_default_resources]
VALIDATING: list[Step] = [
    allow_one_default,
    keep_system_classes,
    keep_within_limits,
    secure_pod,
    advise_on_template,
    check_namespace_policy,
    charge_quotas,  # Last: what any other step refuses must cost nothing.
]
