"""Nothing happens at all: is the scheduler or the controller manager still at work?"""

from wherry.api.kinds import LEASES
from wherry.api.objects import dig

from .findings import Evidence, Finding, Fix, finding, ref
from .inquiry import Inquiry

PATIENCE_SECONDS = 5  # Whoever has not answered by then is thought not to be there.
_LEASES = {"scheduler": "kube-scheduler", "controller manager": "kube-controller-manager"}


def absent(ask: Inquiry, component: str) -> Finding | None:
    """Its leader renews a Lease every few seconds."""
    if not (lease := ask.peek(LEASES, "kube-system", _LEASES[component])):
        return None
    renewed, lasts = dig(lease, "spec.renewTime"), dig(lease, "spec.leaseDurationSeconds", 15)
    if dig(lease, "spec.holderIdentity") and ask.seconds_since(renewed) <= lasts:
        return None
    return finding(
        "component-down",
        f"The {component} is not running, so nothing acts on this.",
        Evidence(str(ref(lease)), f"was last renewed {ask.ago(renewed)}"),
        Fix("See how the cluster's components are:", "wherry status"),
        Fix("Start whatever has stopped:", "wherry start"),
        at=ref(lease),
    )
