"""The autoscalers: the horizontal one adds pods, and the vertical one sizes them."""

from typing import Any

from ...admission.step import Step
from ...resource import Resource
from .horizontal import HORIZONTAL_POD_AUTOSCALER
from .horizontal_v1 import HORIZONTAL_POD_AUTOSCALER_V1
from .sizing_admission import size_new_pod
from .vertical import IGNORED, USAGE_HISTORY, VERTICAL_POD_AUTOSCALER

__all__ = ["IGNORED", "MUTATING", "RESOURCES", "VALIDATING"]

RESOURCES: list[Resource[Any]] = [
    HORIZONTAL_POD_AUTOSCALER,
    HORIZONTAL_POD_AUTOSCALER_V1,
    VERTICAL_POD_AUTOSCALER,
    USAGE_HISTORY,
]
MUTATING: list[Step] = [size_new_pod]
VALIDATING: list[Step] = []
