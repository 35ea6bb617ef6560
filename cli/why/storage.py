"""A claim without a volume, and a volume that no claim can use."""

from collections.abc import Iterator

from wherry.api.kinds import PERSISTENT_VOLUME_CLAIMS as CLAIMS
from wherry.api.kinds import PERSISTENT_VOLUMES, STORAGE_CLASSES
from wherry.api.objects import annotations_of, condition, dig, is_deleting, name_of
from wherry.api.types import PersistentVolume, PersistentVolumeClaim, Pod
from wherry.rules import volumes as rules

from .findings import Evidence, Finding, Fix, Level, finding, ref
from .fixes import on, patch
from .inquiry import Inquiry
from .references import missing
from .view import Hidden
from .words import listed

_SETBACKS = ("ProvisioningFailed", "FailedBinding", "VolumeMismatch", "ExternalProvisioning")
_ANEW = "A claim's class is fixed, so delete the claim and create it anew"


def claims_in_the_way(ask: Inquiry, pod: Pod) -> Iterator[Finding]:
    for key, is_ephemeral in rules.claims_of(pod):
        try:
            claim = ask.get(CLAIMS, *key)
        except Hidden:
            continue  # The scheduler's verdict names it, if it is in the way.
        if claim and is_deleting(claim):
            summary = f'The claim "{key.name}" is being deleted, so no new pod may use it.'
            fix = Fix(
                "Let it go, then create it again. To see what holds it:", on(ref(claim), "why")
            )
            yield finding("claim-deleted", summary, fix, at=ref(claim))
        elif claim:
            yield from (each for each in ask.into(claim) if each.level is Level.BROKEN)
        elif not is_ephemeral:
            says = Evidence("scheduler", condition(pod, "PodScheduled").get("message", ""))
            yield missing(ask, CLAIMS, *key, "the pods that mount it cannot start", says)


def examine_claim(ask: Inquiry, claim: PersistentVolumeClaim) -> Iterator[Finding]:
    phase, name = dig(claim, "status.phase"), name_of(claim)
    if phase == "Bound" or is_deleting(claim):
        return
    event, class_name = ask.last_event(claim, *_SETBACKS), rules.class_of(claim)
    says, volume = Evidence("binder", event.get("message", "")), dig(claim, "spec.volumeName", "")
    if phase == "Lost":
        fix = Fix("Restore the volume, or delete the claim and start afresh.")
        yield finding("claim-lost", f'The claim "{name}" has lost its volume "{volume}".', fix)
    elif volume and not ask.get(PERSISTENT_VOLUMES, "", volume):
        yield missing(ask, PERSISTENT_VOLUMES, "", volume, f'the claim "{name}" stays Pending')
    elif class_name and f'"{class_name}" not found' in says.text:
        others = listed(map(name_of, ask.visible(STORAGE_CLASSES)))
        fix = Fix(f"Use a class that exists{f' ({others})' * bool(others)}. {_ANEW}.")
        so = f'nothing makes a volume for the claim "{name}"'
        yield missing(ask, STORAGE_CLASSES, "", class_name, so, says, fix)
    elif event.get("reason") == "ExternalProvisioning":
        summary = f'The claim "{name}" waits for a provisioner that has not answered.'
        fix = Fix(f"Install that provisioner, or leave storageClassName out. {_ANEW}.")
        yield finding("no-provisioner", summary, says, fix)
    elif event:
        fix = Fix("Create a PersistentVolume that fits, or create the claim anew and ask for less.")
        summary = f'No volume can be found or made for the claim "{name}".'
        yield finding("claim-unbound", summary, says, *_misfits(ask, claim), fix)
    elif rules.SELECTED_NODE not in annotations_of(claim) and rules.waits_for_consumer(
        ask.get(STORAGE_CLASSES, "", class_name)
    ):
        summary = f'The claim "{name}" gets its volume when a pod that mounts it gets a node.'
        yield finding("claim-unused", summary, level=Level.HEALTHY)
    else:
        yield finding("binding", f'The claim "{name}" is being bound.', level=Level.WAITING)


def examine_volume(ask: Inquiry, volume: PersistentVolume) -> Iterator[Finding]:
    phase, says = dig(volume, "status.phase"), Evidence("status", dig(volume, "status.message", ""))
    if phase in ("Released", "Failed") and not is_deleting(volume):
        free = patch(ref(volume), {"spec": {"claimRef": None}}, "merge")
        yield finding(
            f"volume-{phase.lower()}",
            f"The volume still holds the data of the deleted claim {rules.holder_of(volume)}, so "
            "no other claim gets it.",
            says,
            Fix("To offer it again, data and all:", free),
            level=Level.BROKEN if phase == "Failed" else Level.HEALTHY,
        )


def _misfits(ask: Inquiry, claim: PersistentVolumeClaim) -> list[Evidence]:
    free = [each for each in ask.visible(PERSISTENT_VOLUMES) if not rules.holder_of(each)]
    return [Evidence(str(ref(each)), rules.mismatch(each, claim) or "") for each in free[:5]]
