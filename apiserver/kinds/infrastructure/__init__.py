"""The kinds that describe what a cluster is built from: runtimes, drivers, devices and ranges.

Wherry has one of each built in, so it acts on few of them. They are served in full all the same,
because charts hold them and other schedulers watch them. `unused.py` says what each one lacks.
"""

from typing import Any

from ...admission.step import Step
from ...resource import Resource
from .attachment import VOLUME_ATTACHMENT
from .component_status import COMPONENT_STATUS
from .csi import CSI_DRIVER, CSI_NODE, CSI_STORAGE_CAPACITY, VOLUME_ATTRIBUTES_CLASS
from .device_claim import RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE, guard_admin_access
from .device_class import DEVICE_CLASS
from .device_slice import RESOURCE_SLICE
from .flow_schema import FLOW_SCHEMA
from .priority_level import PRIORITY_LEVEL
from .runtime_class import RUNTIME_CLASS, apply_runtime_class, check_overhead_of_pod
from .service_range import IP_ADDRESS, SERVICE_CIDR
from .unused import IGNORED

__all__ = ["IGNORED", "MUTATING", "RESOURCES", "VALIDATING"]

RESOURCES: list[Resource[Any]] = [
    COMPONENT_STATUS,
    RUNTIME_CLASS,
    CSI_DRIVER,
    CSI_NODE,
    CSI_STORAGE_CAPACITY,
    VOLUME_ATTACHMENT,
    VOLUME_ATTRIBUTES_CLASS,
    IP_ADDRESS,
    SERVICE_CIDR,
    FLOW_SCHEMA,
    PRIORITY_LEVEL,
    DEVICE_CLASS,
    RESOURCE_CLAIM,
    RESOURCE_CLAIM_TEMPLATE,
    RESOURCE_SLICE,
]
MUTATING: list[Step] = [apply_runtime_class]
VALIDATING: list[Step] = [check_overhead_of_pod, guard_admin_access]
