"""The horizontal autoscaler, the history of usage, and the recommendations made from it."""

from ..context import Setup
from . import histories, horizontal, vertical

LOOPS: list[Setup] = [horizontal.setup, histories.setup, vertical.setup]
