"""A pod's row in `get pods`."""

from collections.abc import Sequence
from datetime import datetime

from wherry.api.objects import holds
from wherry.api.types import Pod
from wherry.rules.pod_summary import ready, restarts, status_word

from ..resource import AGE, NAME, Column
from .reading import NONE, text_column


def readiness_gates(pod: Pod, now: datetime) -> str:
    gates = pod["spec"].get("readinessGates", ())
    passed = sum(holds(pod, gate["conditionType"]) for gate in gates)
    return f"{passed}/{len(gates)}" if gates else NONE


COLUMNS: Sequence[Column[Pod]] = (
    NAME,
    Column("Ready", ready),
    Column("Status", status_word),
    Column("Restarts", restarts),
    AGE,
    text_column("IP", "status.podIP", NONE, wide=True),
    text_column("Node", "spec.nodeName", NONE, wide=True),
    text_column("Nominated Node", "status.nominatedNodeName", NONE, wide=True),
    Column("Readiness Gates", readiness_gates, wide=True),
)
