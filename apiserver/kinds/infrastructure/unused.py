"""What Wherry stores of these kinds but does not act on. A row without a path is the whole kind."""

from collections.abc import Iterator

from wherry.api.objects import Object, dig

from ..ignored import Ignored, not_acted_on

_NO_CSI = "no CSI driver is ever called"
_NO_DEVICES = "no device is allocated, and the kubelet prepares none"
_NO_FAIRNESS = "the limits on requests are fixed, and beyond them they get 429"

IGNORED = [
    Ignored("RuntimeClass", "handler", "every pod runs with Docker's default runtime", ["runc"]),
    Ignored("CSIDriver", "", _NO_CSI),
    Ignored("CSINode", "", _NO_CSI),
    Ignored("CSIStorageCapacity", "", "the scheduler does not look at a driver's free space"),
    Ignored("VolumeAttachment", "", "no volume is attached"),
    Ignored("VolumeAttributesClass", "", "a volume has no attributes to change"),
    Ignored("ServiceCIDR", "", "cluster IPs come only from the range of the one named kubernetes"),
    Ignored("IPAddress", "", "it does not keep a Service from getting this address"),
    Ignored("FlowSchema", "", _NO_FAIRNESS),
    Ignored("PriorityLevelConfiguration", "", _NO_FAIRNESS),
    Ignored("DeviceClass", "", _NO_DEVICES),
    Ignored("ResourceClaim", "", _NO_DEVICES),
    Ignored("ResourceClaimTemplate", "", _NO_DEVICES),
    Ignored("ResourceSlice", "", _NO_DEVICES),
]


def unused_in(thing: Object) -> Iterator[str]:
    for row in IGNORED:
        if row.kind != thing["kind"]:
            continue
        if not row.path:
            yield f"Wherry stores this {row.kind} but does not act on it: {row.instead}"
        elif dig(thing, row.path) not in row.harmless:
            yield not_acted_on(row.path, row.instead)
