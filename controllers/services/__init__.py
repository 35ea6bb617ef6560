"""The endpoints of Services, and the status of Ingresses."""

from ..context import Setup
from . import ingress_status, publisher

LOOPS: list[Setup] = [publisher.setup, ingress_status.setup]
