"""Pod: how one is made, bound to a node and deleted. Its spec's rules are in `podspec`."""

from collections.abc import Iterator
from typing import cast

from wherry.api.kinds import PODS
from wherry.api.names import dns_subdomain
from wherry.api.objects import Json, annotations_of, labels_of, with_condition
from wherry.api.times import now
from wherry.api.types import Pod, PodSpec
from wherry.rules.pods import is_finished, node_name
from wherry.rules.resources import qos_class

from ..field_errors import FieldError, invalid, not_allowed
from ..resource import Part, Resource
from ..streams.pods import ATTACH, EXEC, LOG, PORT_FORWARD
from ..streams.proxy import POD_PROXY
from .pod_binding import BINDING
from .pod_resize import RESIZE
from .pod_status import default_status, prepare_status, validate_status
from .pod_table import COLUMNS
from .pod_updates import check_update, validate_ephemeral_containers
from .podspec.defaults import CONTAINER_LISTS, containers_in, default_pod_spec
from .podspec.gates import drop_gated
from .podspec.placement import narrow_selectors
from .podspec.spec import check_pod_annotations, check_spec
from .podspec.warnings import warn_of_name, warn_of_pod
from .reading import flag_field, text_fields
from .teams.eviction import EVICTION

_GATED = {
    "type": "PodScheduled",
    "status": "False",
    "lastProbeTime": None,
    "reason": "SchedulingGated",
    "message": "Scheduling is blocked due to non-empty scheduling gates",
}


def default(pod: Json) -> None:
    default_pod_spec(pod["spec"])
    if pod.get("status"):
        default_status(pod["status"])


def prepare(pod: Json, old: Pod | None) -> None:
    spec = pod["spec"]
    drop_gated(spec)
    if old is None:
        pod["status"] = {"phase": "Pending", "qosClass": _qos_class(spec)}
        if "schedulingGates" in spec:
            pod["status"]["conditions"] = with_condition((), _GATED, now())
        narrow_selectors(spec, labels_of(pod))


def _qos_class(spec: Json) -> str:
    containers = containers_in(spec, CONTAINER_LISTS[:2])
    if "resources" not in spec and not any(each["resources"] for each in containers):
        return "BestEffort"
    return qos_class(cast(PodSpec, spec | {"containers": spec.get("containers") or ()}))


def validate(pod: Pod, old: Pod | None) -> Iterator[FieldError]:
    spec = pod["spec"]
    if (annotations := annotations_of(pod)) and annotations != annotations_of(old or {}):
        yield from check_pod_annotations(annotations, spec, "metadata.annotations")
    if old is None or spec != old["spec"]:
        yield from check_spec(spec, "spec")
        yield from _images(spec)
        yield from _claim_names(pod)
    if old is not None:
        yield from check_update(pod, old)
        return
    if "ephemeralContainers" in spec:
        why = "cannot be set on create"
        yield not_allowed("spec.ephemeralContainers", why)
    if "nodeName" in spec and "schedulingGates" in spec:
        why = "cannot be set until all schedulingGates have been cleared"
        yield not_allowed("spec.nodeName", why)


def _images(spec: PodSpec) -> Iterator[FieldError]:
    """A template may hold a blank for a tool to fill in. A pod may not."""
    for field in CONTAINER_LISTS[:2]:
        for index, container in enumerate(containers_in(spec, (field,))):
            if (image := container.get("image", "")) != image.strip():
                why = "must not have leading or trailing whitespace"
                yield invalid(f"spec.{field}[{index}].image", image, why)


def _claim_names(pod: Pod) -> Iterator[FieldError]:
    """An ephemeral volume's claim is named after the pod and the volume."""
    for index, volume in enumerate(pod["spec"].get("volumes", ())):
        if "ephemeral" in volume:
            claim = f"{pod['metadata'].get('name', '')}-{volume['name']}"
            for problem in dns_subdomain(claim):
                why = f'PVC name "{claim}": {problem}'
                yield invalid(f"spec.volumes[{index}].name", volume["name"], why)


def warn(pod: Pod) -> Iterator[str]:
    yield from warn_of_name(pod, "the Pod's hostname")
    yield from warn_of_pod(pod, "")


def grace(pod: Pod, asked_seconds: int | None) -> int:
    """Where nothing runs there is nothing to wait for, and no kubelet that would finish the job."""
    if not node_name(pod) or is_finished(pod):
        return 0
    seconds = (
        pod["spec"]["terminationGracePeriodSeconds"] if asked_seconds is None else asked_seconds
    )
    return 1 if seconds < 0 else seconds


POD = Resource[Pod](
    PODS,
    short_names=["po"],
    categories=["all"],
    subresources=[
        ATTACH,
        BINDING,
        Part(
            "ephemeralcontainers",
            ["spec.ephemeralContainers"],
            validate_ephemeral_containers,
            prepare,
            exclusive=False,  # A write to the whole pod that changes them is refused, not ignored.
        ),
        EVICTION,
        EXEC,
        LOG,
        PORT_FORWARD,
        POD_PROXY,
        RESIZE,
        Part("status", ["status", "metadata"], validate_status, prepare_status),
    ],
    default=default,
    prepare=prepare,
    validate=validate,
    warn=warn,
    generation=lambda pod: pod["spec"],
    grace=grace,
    returns_deleted=True,
    columns=COLUMNS,
    fields={
        **text_fields("spec.nodeName", "spec.restartPolicy", "spec.schedulerName"),
        **text_fields("spec.serviceAccountName"),
        **text_fields("status.phase", "status.podIP", "status.nominatedNodeName"),
        "spec.hostNetwork": flag_field("spec.hostNetwork"),
    },
    indexed_field="spec.nodeName",
)
