"""What makes a StatefulSet's pod that very pod: its ordinal, and the names that follow from it."""

import re

from wherry.api.objects import Json, Object, dig, labels_of, name_of
from wherry.api.types import ControllerRevision, StatefulSet
from wherry.rules.revisions import REVISION_LABEL, template_in

from ...pod_control import pod_from

_NUMBERED = re.compile(r"(.+)-(0|[1-9][0-9]{0,9})")


def ordinals(sts: StatefulSet) -> range:
    start = dig(sts, "spec.ordinals.start", 0)
    return range(start, start + sts["spec"]["replicas"])


def ordinal_of(sts: StatefulSet, pod: Object) -> int | None:
    """None for a pod whose name is not one of the set's."""
    numbered = _NUMBERED.fullmatch(name_of(pod))
    return int(numbered[2]) if numbered and numbered[1] == name_of(sts) else None


def pod_name(sts: StatefulSet, ordinal: int) -> str:
    return f"{name_of(sts)}-{ordinal}"


def claim_name(sts: StatefulSet, template: Object, ordinal: int) -> str:
    return f"{name_of(template)}-{pod_name(sts, ordinal)}"


def claim_templates(sts: StatefulSet) -> list[Object]:
    """Of two with one name, the later holds."""
    return list(
        {name_of(each): each for each in dig(sts, "spec.volumeClaimTemplates", ())}.values()
    )


def identity_labels(sts: StatefulSet, ordinal: int) -> dict[str, str]:
    return {
        "statefulset.kubernetes.io/pod-name": pod_name(sts, ordinal),
        "apps.kubernetes.io/pod-index": str(ordinal),
    }


def revision_name(pod: Object) -> str:
    return labels_of(pod).get(REVISION_LABEL, "")


def new_pod(sts: StatefulSet, ordinal: int, revision: ControllerRevision) -> Json:
    pod, name = pod_from(template_in(revision), sts), pod_name(sts, ordinal)
    labels = {**labels_of(pod), **identity_labels(sts, ordinal), REVISION_LABEL: name_of(revision)}
    pod["metadata"] |= {"name": name, "labels": labels}
    spec = pod["spec"] = {**pod["spec"], "hostname": name}
    spec["subdomain"] = sts["spec"].get("serviceName", "")
    claimed = {name_of(each): claim_name(sts, each, ordinal) for each in claim_templates(sts)}
    spec["volumes"] = [
        *({"name": v, "persistentVolumeClaim": {"claimName": c}} for v, c in claimed.items()),
        *(volume for volume in spec.get("volumes", ()) if volume["name"] not in claimed),
    ]
    return pod
