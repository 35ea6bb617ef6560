"""The description of a PersistentVolumeClaim, with the pods that use it."""

from wherry.api import times
from wherry.api.kinds import PODS
from wherry.api.objects import Object, conditions_of, dig, is_deleting, name_of, namespace_of
from wherry.client.blocking import BlockingClient

from . import describe_text as text
from .describe_text import Lines

_MODES = {
    "ReadWriteOnce": "RWO",
    "ReadOnlyMany": "ROX",
    "ReadWriteMany": "RWX",
    "ReadWriteOncePod": "RWOP",
}


def claim(client: BlockingClient, thing: Object) -> Lines:
    spec, metadata, phase = thing["spec"], thing["metadata"], dig(thing, "status.phase", "")
    if is_deleting(thing):
        phase = f"Terminating (lasts {times.age(metadata['deletionTimestamp'], times.now())})"
    bound = thing.get("status", {}) if spec.get("volumeName") else {}
    yield from text.names(thing)
    yield f"StorageClass:\t{spec.get('storageClassName', '')}"
    yield f"Status:\t{phase}"
    yield f"Volume:\t{spec.get('volumeName', '')}"
    yield from text.labels_and_annotations(thing)
    yield f"Finalizers:\t[{' '.join(metadata.get('finalizers', ()))}]"
    yield f"Capacity:\t{dig(bound, 'capacity.storage', '')}"
    modes = (short for mode, short in _MODES.items() if mode in bound.get("accessModes", ()))
    yield f"Access Modes:\t{','.join(modes)}"
    yield from text.fields(spec, {"VolumeMode": "volumeMode"})
    source = {
        "APIGroup": "dataSource.apiGroup",
        "Kind": "dataSource.kind",
        "Name": "dataSource.name",
    }
    yield from text.section("DataSource", text.fields(spec, source))
    pods = text.related(client, PODS, namespace=namespace_of(thing))
    yield from text.stacked("Used By", (name_of(pod) for pod in pods if _uses(pod, name_of(thing))))
    rows = [
        [
            *(f"{each['type']} ", f"{each['status']} "),
            *(f"{text.date(each.get(key))} " for key in ("lastProbeTime", "lastTransitionTime")),
            *(f"{each.get('reason', '')} ", each.get("message", "")),
        ]
        for each in conditions_of(thing)
    ]
    if rows:
        yield "Conditions:"
        yield from text.table(
            "Type\tStatus\tLastProbeTime\tLastTransitionTime\tReason\tMessage", rows
        )


def _uses(pod: Object, claim_name: str) -> bool:
    return any(
        dig(volume, "persistentVolumeClaim.claimName") == claim_name
        or ("ephemeral" in volume and f"{name_of(pod)}-{volume['name']}" == claim_name)
        for volume in pod["spec"].get("volumes", ())
    )
