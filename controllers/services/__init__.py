"""The endpoints of Services."""

from ..context import Setup

LOOPS: list[Setup] = []
