"""Who waits when the server is busy, so that others need not.

One event loop serves whoever is ready, so a request takes as long as all that are under way beside
it. The cluster's own components could bring a thousand at once, so theirs take turns in lanes with
a few seats, and a user's request meets few of them. A seat is soon free again on an
idle server, and the lanes are not felt. On a busy one each lane gets a share in step with its
seats: what starts a pod has most, and Events, which nothing waits for, have least.
Kubernetes does the like with FlowSchemas; these lanes are fixed.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from wherry.api.errors import TooManyRequests
from wherry.api.extensions import CONTROLLERS_USER, NODE_LEASE_NAMESPACE, SCHEDULER_USER

from .auth.users import is_simulator, node_of
from .call import User
from .routes import HEALTH_PATHS
from .target import Target

SEATS = {"nodes": 8, "node-events": 2, "pods": 8, "controllers": 6}
MOST_WAITING, MOST_WAIT_SECONDS = 5000, 20  # In each lane. Clients give up after 30 s.
MOST_SEATED_SECONDS = 0.25  # Or a slow webhook would hold up a whole lane.
MOST_WAITING_BODY_BYTES = 32 << 10  # A larger request does not wait, and so cannot pile up.
CONTROL_LOOPS = (CONTROLLERS_USER, SCHEDULER_USER)
_ADMISSION_GROUP = "admissionregistration.k8s.io"


def is_vital(target: Target) -> bool:
    """If these were turned away under load, nodes would look dead and leaders would step down.

    And a slow webhook, which fills the server with waiting requests, could not be removed.
    """
    if target.plural.endswith("webhookconfigurations") and target.group == _ADMISSION_GROUP:
        return target.verb in ("get", "update", "patch", "delete")
    if target.plural == "leases" and target.namespace in (NODE_LEASE_NAMESPACE, "kube-system"):
        return target.verb in ("get", "create", "update", "patch")
    is_node_status = (target.plural, target.subresource) == ("nodes", "status")
    return is_node_status or target.path in HEALTH_PATHS


def lane_for(user: User, target: Target, body_bytes: int) -> str | None:
    """Of a request that is not vital."""
    if body_bytes > MOST_WAITING_BODY_BYTES:
        return None
    if node_of(user) or is_simulator(user):
        return "node-events" if target.plural == "events" else "nodes"
    if user.name in CONTROL_LOOPS and target.verb not in ("get", "list"):
        return "pods" if target.plural == "pods" else "controllers"
    return None


def too_busy() -> TooManyRequests:
    return TooManyRequests("Too many requests, please try again later.", retryAfterSeconds=1)


class Lane:
    """First come, first served."""

    def __init__(self, seats: int) -> None:
        self.waiting = 0
        self._seats = asyncio.Semaphore(seats)

    @asynccontextmanager
    async def seat(self) -> AsyncIterator[None]:
        await (self._wait() if self._seats.locked() else self._seats.acquire())
        is_seated = True

        def rise() -> None:
            nonlocal is_seated
            if is_seated:
                is_seated = False
                self._seats.release()

        timer = asyncio.get_running_loop().call_later(MOST_SEATED_SECONDS, rise)
        try:
            yield
        finally:
            timer.cancel()
            rise()

    async def _wait(self) -> None:
        if self.waiting >= MOST_WAITING:
            raise too_busy()
        self.waiting += 1
        try:
            async with asyncio.timeout(MOST_WAIT_SECONDS):
                await self._seats.acquire()
        except TimeoutError:
            raise too_busy() from None
        finally:
            self.waiting -= 1
