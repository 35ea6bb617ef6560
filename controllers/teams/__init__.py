"""The status of quotas and of disruption budgets."""

from ..context import Setup
from . import budgets, quotas

LOOPS: list[Setup] = [budgets.setup, quotas.setup]
