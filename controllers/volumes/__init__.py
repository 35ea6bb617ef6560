"""Binding, provisioning, reclaiming and protecting volumes."""

from ..context import Setup
from . import binder, ephemeral, protection

LOOPS: list[Setup] = [binder.setup_claims, binder.setup_volumes, protection.setup, ephemeral.setup]
