"""ComponentStatus: what `kubectl get cs` shows. It is worked out for each request.

Kubernetes probes ports on its own machine. Here the components may run anywhere, so one is healthy
while some process renews its leader's Lease.
"""

from datetime import datetime, timedelta

from wherry.api import times
from wherry.api.errors import Unavailable
from wherry.api.kinds import COMPONENT_STATUSES, LEASES
from wherry.api.objects import Json, Key, Object, dig
from wherry.api.types import ComponentStatus

from ...call import Call
from ...resource import NAME, Column, Resource


async def observe(call: Call) -> list[Json]:
    store, etcd = call.server.store, ""
    try:
        await store.sync()
    except Unavailable as error:
        etcd = error.message
    problems = {
        name: lease_problem(store.peek(LEASES, Key("kube-system", f"kube-{name}")), times.now())
        for name in ("controller-manager", "scheduler")
    }
    return [_status(name, problem) for name, problem in (problems | {"etcd-0": etcd}).items()]


def lease_problem(lease: Object | None, now: datetime) -> str:
    holder, renewed = dig(lease, "spec.holderIdentity"), dig(lease, "spec.renewTime")
    if not holder or not renewed:
        return "no process holds its Lease"
    if now - times.parse_time(renewed) > timedelta(0, dig(lease, "spec.leaseDurationSeconds", 0)):
        return f"{holder} last renewed its Lease {times.age(renewed, now)} ago"
    return ""


def _status(name: str, problem: str) -> Json:
    return {
        "kind": COMPONENT_STATUSES.name,
        "apiVersion": COMPONENT_STATUSES.api_version,
        "metadata": {"name": name},
        "conditions": [{"type": "Healthy", "status": str(not problem), "message": problem or "ok"}],
    }


def _word(status: ComponentStatus, now: datetime) -> str:
    return "Healthy" if status["conditions"][0]["status"] == "True" else "Unhealthy"


COMPONENT_STATUS = Resource[ComponentStatus](
    COMPONENT_STATUSES,
    short_names=["cs"],
    verbs=["get", "list"],
    deprecation="v1 ComponentStatus is deprecated in v1.19+",
    observe=observe,
    columns=[
        NAME,
        Column("Status", _word),
        Column("Message", lambda status, _: status["conditions"][0]["message"]),
        Column("Error", lambda status, _: status["conditions"][0].get("error", "")),
    ],
)
