"""The loops that look after Nodes, and after the pods of a node that is lost."""

from ..context import Setup
from . import condition_taints, eviction, life_cycle, pod_garbage, pod_ranges

LOOPS: list[Setup] = [
    pod_ranges.setup,
    condition_taints.setup,
    life_cycle.setup,
    eviction.setup,
    pod_garbage.setup,
]
