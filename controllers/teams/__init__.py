"""The status of quotas and of disruption budgets."""

from ..context import Setup

LOOPS: list[Setup] = []
