"""A GitOps operator: each GitSync keeps its namespace as a folder in Git describes it.

There is no code for a new commit, for drift or for a revert. Each round reads the branch and
applies all of it, and the API server stores nothing for an apply that changes nothing.
"""

import asyncio
from dataclasses import dataclass
from datetime import datetime, timedelta

import repository
import sync

from wherry.api import times
from wherry.api.errors import ApiError
from wherry.api.kinds import Kind
from wherry.api.objects import (
    Key,
    Object,
    conditions_of,
    dig,
    is_deleting,
    key_of,
    namespace_of,
    uid_of,
    with_condition,
)
from wherry.client.asynchronous import Client
from wherry.client.config import Config, load_config
from wherry.client.controller import Controller
from wherry.client.daemon import run_daemon
from wherry.client.informer import Informer
from wherry.failure import Failure

GIT_SYNCS = Kind("example.com/v1", "GitSync", "gitsyncs")


@dataclass(frozen=True)
class AsTenant(Config):
    """Our credentials, with only the rights of the service account `gitops` in `namespace`."""

    def credentials(self) -> dict[str, str]:
        account = f"system:serviceaccount:{self.namespace}:gitops"
        return super().credentials() | {"impersonate-user": account}


class Operator:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.git_syncs = Informer(client, GIT_SYNCS)

    async def reconcile(self, key: Key) -> datetime | None:
        if not (git_sync := self.git_syncs.get(key)) or is_deleting(git_sync):
            return None  # The garbage collector removes what it made.
        try:
            revision = await self.follow(git_sync)
        except (ApiError, Failure) as error:
            await self.report(git_sync, conditions=ready(git_sync, "False", "Failed", str(error)))
        else:
            conditions = ready(git_sync, "True", "Applied", f"applied {revision[:12]}")
            await self.report(git_sync, conditions=conditions, revision=revision)
        return times.now() + timedelta(seconds=git_sync["spec"]["intervalSeconds"])

    async def follow(self, git_sync: Object) -> str:
        """Apply the branch's latest commit, and return its hash."""
        source = [git_sync["spec"][field] for field in ("repository", "branch", "folder")]
        commit = await asyncio.to_thread(repository.read, *source)
        config = AsTenant(**vars(self.client.config) | {"namespace": namespace_of(git_sync)})
        async with Client(config, "gitops") as tenant:
            wanted = await sync.check(tenant, git_sync, commit.manifests)
            inventory = [each.entry for each in wanted]
            removed = sync.removed(dig(git_sync, "status.inventory", []), inventory)
            # Noted before it is made, so that no object is forgotten if we die half way.
            await self.report(git_sync, inventory=inventory + removed)
            for each in wanted:
                await sync.apply(tenant, each)
            for entry in removed:
                await sync.prune(tenant, git_sync, entry)
            await self.report(git_sync, inventory=inventory)
        return commit.revision

    async def report(self, git_sync: Object, **status: object) -> None:
        change = {"status": status}
        await self.client.patch(GIT_SYNCS, key_of(git_sync), change, subresource="status")


def ready(git_sync: Object, status: str, reason: str, message: str) -> list[Object]:
    """Its conditions, with this as `Ready`."""
    new = {"type": "Ready", "status": status, "reason": reason, "message": message[:1000]}
    observed = {"observedGeneration": git_sync["metadata"]["generation"]}
    return with_condition(conditions_of(git_sync), new | observed, times.now())


async def main() -> None:
    async with Client(load_config(), "gitops") as client:
        operator = Operator(client)
        controller = Controller("gitops", operator.reconcile)

        def changed(old: Object | None, new: Object | None) -> None:
            """Not for a new status: an error whose text varies would wake us for ever."""
            if new and (not old or (uid_of(old), old["spec"]) != (uid_of(new), new["spec"])):
                controller.queue.add(key_of(new))

        controller.reads(operator.git_syncs)
        operator.git_syncs.listen(changed)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(operator.git_syncs.run())
            tasks.create_task(controller.run())


if __name__ == "__main__":
    run_daemon("gitops", main)
