"""Binding, provisioning, reclaiming and protecting volumes."""

from ..context import Setup

LOOPS: list[Setup] = []
