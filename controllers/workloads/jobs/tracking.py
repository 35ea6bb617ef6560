"""The tracking finalizer's writes, and the loop that takes it off pods that no Job will count.

Without that loop the pods of a deleted Job could never go, nor could their namespace.
"""

from collections.abc import Hashable, Iterator
from contextlib import suppress

from wherry.api.errors import NotFound
from wherry.api.kinds import JOBS, PODS
from wherry.api.objects import Key, Object, controller_of, is_deleting, key_of, namespace_of, uid_of
from wherry.api.types import Job, Pod
from wherry.client.asynchronous import Client
from wherry.client.controller import Controller, its_controller
from wherry.rules.jobs import ending, is_managed_here
from wherry.rules.pods import is_finished, phase

from ...context import Context, Loop
from ...edits import amend
from .pods import TRACKING, finalizers_but_tracking, is_tracked

OPEN = "open"
its_job = its_controller(JOBS)


def shelves(pod: Pod) -> Iterator[Hashable]:
    """For an index of pods: by their Job, and whether they are open, Failed or Succeeded."""
    if (owner := controller_of(pod)) and owner["kind"] == JOBS.name:
        if is_tracked(pod) or not is_finished(pod):
            yield namespace_of(pod), owner["uid"], OPEN
        if is_finished(pod):
            yield namespace_of(pod), owner["uid"], phase(pod)


def shelf(job: Job, state: str) -> Hashable:
    return namespace_of(job), uid_of(job), state


async def release(client: Client, pod: Object) -> None:
    await _set_finalizers(client, pod, finalizers_but_tracking(pod))


async def track(client: Client, pod: Object) -> None:
    await _set_finalizers(client, pod, [*finalizers_but_tracking(pod), TRACKING])


async def _set_finalizers(client: Client, pod: Object, finalizers: list[str]) -> None:
    with suppress(NotFound):
        await amend(client, PODS, pod, {"metadata": {"finalizers": finalizers or None}})


def is_stray(pod: Pod, job: Job | None) -> bool:
    """`job` is what now has the name of the pod's Job. Other kinds may use the finalizer too."""
    owner = controller_of(pod)
    if not is_tracked(pod) or (owner and not its_job(pod)):
        return False
    if owner is None or job is None or uid_of(job) != owner["uid"]:
        return True
    return is_managed_here(job) and (is_deleting(job) or bool(ending(job)))


def setup(context: Context) -> Loop:
    client, jobs, pods = context.client, context.informers.of(JOBS), context.informers.of(PODS)
    shelved = pods.index(shelves)

    def seems_stray(pod: Pod) -> bool:
        return is_tracked(pod) and is_stray(pod, next(map(jobs.get, its_job(pod)), None))

    def strays_of(job: Job) -> list[Key]:
        is_running = jobs.get(key_of(job)) is job and not (is_deleting(job) or ending(job))
        return (
            [] if is_running else [key_of(p) for p in shelved[shelf(job, OPEN)] if seems_stray(p)]
        )

    def job_changed(old: Job | None, new: Job | None) -> None:
        for key in strays_of(new or old or {}):
            controller.queue.add(key)

    async def reconcile(key: Key) -> None:
        if (pod := pods.get(key)) is None or not seems_stray(pod):
            return
        # The cache may lack a Job that has only just been made, by one who manages it elsewhere.
        live = [await client.find(JOBS, job_key) for job_key in its_job(pod)]
        if is_stray(pod, next(iter(live), None)):
            await release(client, pod)

    controller = Controller("stray-job-pods", reconcile, workers=8, now=context.now)
    controller.watch(pods, lambda pod: [key_of(pod)] if seems_stray(pod) else [])
    controller.reads(jobs)
    jobs.listen(job_changed)
    return controller
