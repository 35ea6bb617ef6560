"""What lets teams share a cluster: quotas, limits, budgets, priorities and Pod Security."""

from typing import Any

from ...admission.step import Step
from ...resource import Resource
from .budget import POD_DISRUPTION_BUDGET
from .priority_class import PRIORITY_CLASS, allow_one_default, keep_system_classes

RESOURCES: list[Resource[Any]] = [POD_DISRUPTION_BUDGET, PRIORITY_CLASS]
MUTATING: list[Step] = []
VALIDATING: list[Step] = [allow_one_default, keep_system_classes]
