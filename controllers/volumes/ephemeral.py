"""Makes the claim of each `ephemeral` volume. The pod owns it, so it goes when the pod does."""

from collections.abc import Iterator

from wherry.api.errors import ApiError
from wherry.api.kinds import PERSISTENT_VOLUME_CLAIMS, PODS
from wherry.api.objects import Key, controlled_by, key_of, namespace_of, uid_of
from wherry.api.types import PersistentVolumeClaim, Pod
from wherry.client.cache import Cache
from wherry.client.controller import Controller
from wherry.rules.pods import is_alive
from wherry.rules.volumes import claim_name, claims_of, ownership_problem

from ..context import Context, Loop
from .steps import Create, Note, Step, take


def plan(pod: Pod, claims: Cache[PersistentVolumeClaim]) -> Iterator[Step]:
    for volume in pod["spec"].get("volumes", ()) if is_alive(pod) else ():
        if "ephemeral" not in volume:
            continue
        key = Key(namespace_of(pod), claim_name(pod, volume) or "")
        if (claim := claims.get(key)) is None:
            template = volume["ephemeral"]["volumeClaimTemplate"]
            owned = {**key._asdict(), "ownerReferences": [controlled_by(pod)]}
            new = {"metadata": {**template.get("metadata", {}), **owned}, "spec": template["spec"]}
            yield Step(Create(PERSISTENT_VOLUME_CLAIMS, new))
        elif problem := ownership_problem(claim, key_of(pod), uid_of(pod)):
            yield Step(note=Note("FailedBinding", f"ephemeral volume {volume['name']}: {problem}"))


def setup(context: Context) -> Loop:
    claims, pods = context.informers.of(PERSISTENT_VOLUME_CLAIMS), context.informers.of(PODS)
    users, events = pods.index(_its_own_claims), context.events("ephemeral_volume")

    async def reconcile(key: Key) -> None:
        if (pod := pods.get(key)) is None:
            return
        try:
            for step in list(plan(pod, claims)):
                await take(step, context.client, events, pod)
        except ApiError as error:
            events.warning(pod, "FailedBinding", f"cannot create an ephemeral volume: {error}")
            raise

    controller = Controller("ephemeral-volumes", reconcile)
    controller.watch(pods, lambda pod: [key_of(pod)] if _its_own_claims(pod) else ())
    controller.watch(claims, lambda claim: map(key_of, users[key_of(claim)]))
    return controller


def _its_own_claims(pod: Pod) -> list[Key]:
    return [key for key, ephemeral in claims_of(pod) if ephemeral]
