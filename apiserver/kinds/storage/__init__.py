"""Volumes, their claims and their classes."""

from typing import Any

from ...admission.step import Step
from ...resource import Resource
from .admission import allow_growth, assign_default_class, keep_users_class, protect
from .claim import PERSISTENT_VOLUME_CLAIM
from .storage_class import STORAGE_CLASS
from .unused import IGNORED
from .volume import PERSISTENT_VOLUME

__all__ = ["IGNORED", "MUTATING", "RESOURCES", "VALIDATING"]

RESOURCES: list[Resource[Any]] = [PERSISTENT_VOLUME, PERSISTENT_VOLUME_CLAIM, STORAGE_CLASS]
MUTATING: list[Step] = [assign_default_class, protect, keep_users_class]
VALIDATING: list[Step] = [allow_growth]
