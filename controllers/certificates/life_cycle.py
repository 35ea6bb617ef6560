"""Where a CertificateSigningRequest stands: whether to sign it, and when to forget it."""

from datetime import datetime, timedelta

from wherry.api.objects import condition, dig, holds
from wherry.api.times import parse_time
from wherry.api.types import CertificateSigningRequest

CLIENT = "kubernetes.io/kube-apiserver-client"
KUBELET_CLIENT = "kubernetes.io/kube-apiserver-client-kubelet"
KUBELET_SERVING = "kubernetes.io/kubelet-serving"

KEEP_SETTLED, KEEP_OPEN = timedelta(hours=1), timedelta(hours=24)


def awaits_signature(request: CertificateSigningRequest) -> bool:
    return (
        request["spec"]["signerName"] in (CLIENT, KUBELET_CLIENT, KUBELET_SERVING)
        and holds(request, "Approved")
        and not (holds(request, "Denied") or holds(request, "Failed"))
        and not dig(request, "status.certificate")
    )


def discard_at(request: CertificateSigningRequest) -> datetime:
    """An hour after it was issued, denied or failed; a day after it was made if it never was."""
    made = request["metadata"]["creationTimestamp"]
    endings = ["Denied", "Failed", *(["Approved"] if dig(request, "status.certificate") else [])]
    for ending in endings:
        if found := condition(request, ending):
            return parse_time(found.get("lastUpdateTime") or made) + KEEP_SETTLED
    return parse_time(made) + KEEP_OPEN
