"""Custom resources. A definition builds, at run time, the declaration that a built-in kind has."""

from .definition_kind import CUSTOM_RESOURCE_DEFINITION

RESOURCES = [CUSTOM_RESOURCE_DEFINITION]
