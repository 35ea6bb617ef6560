"""Sending a write to etcd, and finding out what became of one that got no clear answer.

A write that was sent to a member that then froze may be applied at any time, or never. It is not
sent again on a guess. With several members, each write holds only in the epoch in which it was
sent. So we end that epoch, after which it can no longer happen, and then look whether it did.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from wherry.api.errors import Expired, Unavailable

from ..etcd.client import Etcd, Full, Transaction
from . import keys
from .cache import Cache
from .follower import Follower
from .transactions import Write


class Outdated(Exception):
    """The write has not happened, and never will. The cache shows why, so decide again."""


class Committer:
    def __init__(
        self, etcd: Etcd, follower: Follower, cache: Cache, on_full: Callable[[], object]
    ) -> None:
        self._etcd, self._follower, self._cache, self._on_full = etcd, follower, cache, on_full

    async def commit(self, write: Write, transaction: Transaction) -> int:
        """The write's revision. Raises `Outdated`."""
        await self._follower.connected()
        before = self._cache.revision
        if self._etcd.is_replicated:
            epoch = {keys.EPOCH: self._cache.revision_of(keys.EPOCH)}
            transaction = replace(transaction, expected={**transaction.expected, **epoch})
        try:
            succeeded, revision = await self._etcd.commit(transaction)
        except Full:
            self._on_full()
            # etcd gives this answer also to the write that it has just filled itself with.
            if happened := await self._look_for(write, before):
                return happened
            if write.new or not transaction.put:
                raise
            return await self.commit(write, replace(transaction, put={}))  # A bare delete fits.
        except Unavailable as error:
            await self._end_epoch(transaction, error)
            if happened := await self._look_for(write, before):
                return happened
            raise Outdated from error
        if not succeeded:
            await self._follower.reach(revision)
            raise Outdated
        # Writers must not outrun the one watch, or it falls ever further behind under load.
        with suppress(Unavailable):
            await self._follower.reach(revision)
        return revision

    async def _end_epoch(self, unanswered: Transaction, cause: Unavailable) -> None:
        """Another writer may do it first, which is as good."""
        if (epoch := unanswered.expected.get(keys.EPOCH)) is None:
            raise _in_doubt(cause) from cause
        ending = Transaction({keys.EPOCH: epoch}, {keys.EPOCH: b""})
        try:
            await self._follower.persist(lambda: self._etcd.commit(ending))
        except Unavailable as error:
            raise _in_doubt(error) from error

    async def _look_for(self, write: Write, after: int) -> int | None:
        """The write's revision, if it happened. Its stamp has the time to a microsecond."""
        try:
            await self._follower.sync()
            events = self._cache.shelf(write.resource.kind.resource).events_after(after)
        except (Unavailable, Expired) as error:
            raise _in_doubt(error) from error
        ours = write.key, write.stamp.user, write.stamp.time
        return next(
            (x.revision for x in events if (x.key, x.stamp.user, x.stamp.time) == ours), None
        )


def _in_doubt(cause: Exception) -> Unavailable:
    """With no Retry-After: client-go would repeat a create that may have happened."""
    return Unavailable(f"the write may or may not have happened: {cause}")
