"""What lets teams share a cluster: quotas, limits, budgets, priorities and Pod Security."""

from typing import Any

from ...admission.step import Step
from ...resource import Resource

RESOURCES: list[Resource[Any]] = []
MUTATING: list[Step] = []
VALIDATING: list[Step] = []
