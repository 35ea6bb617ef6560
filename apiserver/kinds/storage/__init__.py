"""Volumes, their claims and their classes."""

from typing import Any

from ...admission.step import Step
from ...resource import Resource

RESOURCES: list[Resource[Any]] = []
MUTATING: list[Step] = []
VALIDATING: list[Step] = []
