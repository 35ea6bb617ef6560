"""A deleted claim stays for as long as a pod on some node has it."""

from collections.abc import Iterable

from wherry.api.kinds import PERSISTENT_VOLUME_CLAIMS, PODS
from wherry.api.objects import Key, is_deleting
from wherry.api.types import PersistentVolumeClaim, Pod
from wherry.client.controller import Controller, itself
from wherry.rules.volumes import CLAIM_PROTECTION, claims_of, keeps

from ..context import Context, Loop
from .steps import REST, Step, set_finalizer, take


def plan(claim: PersistentVolumeClaim, pods: Iterable[Pod]) -> Step:
    if is_deleting(claim) and any(keeps(pod, claim) for pod in pods):
        return REST
    return set_finalizer(PERSISTENT_VOLUME_CLAIMS, claim, CLAIM_PROTECTION, not is_deleting(claim))


def its_claims(pod: Pod) -> list[Key]:
    return [key for key, _ in claims_of(pod)]


def setup(context: Context) -> Loop:
    claims, pods = context.informers.of(PERSISTENT_VOLUME_CLAIMS), context.informers.of(PODS)
    users, events = pods.index(its_claims), context.events("pvc-protection")

    async def reconcile(key: Key) -> None:
        if (claim := claims.get(key)) is None:
            return
        step = plan(claim, users[key])
        if step != REST and is_deleting(claim):  # The cache may lack a pod that was just placed.
            step = plan(claim, (await context.client.list(PODS, namespace=key.namespace)).items)
        await take(step, context.client, events, claim)

    controller = Controller("claim-protection", reconcile)
    controller.watch(claims, itself)
    controller.watch(pods, its_claims)
    return controller
