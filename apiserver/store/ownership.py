"""An outside etcd must be ours alone: we watch all of it, compact it and defragment it."""

import hashlib
from contextlib import aclosing
from pathlib import Path

from wherry.failure import Failure

from ..etcd.client import Etcd, Transaction
from . import keys


def cluster_mark(credentials: Path) -> bytes:
    """A cluster is known by its authority."""
    return hashlib.sha256((credentials / "ca.crt").read_bytes()).hexdigest().encode()


async def take_possession(etcd: Etcd, mark: bytes) -> None:
    """Mark an empty etcd as this cluster's. Raises Failure if it is in use by anything else."""
    while (owner := await etcd.read(keys.OWNER)) is None:
        async with aclosing(etcd.read_all(0)) as pairs:
            async for pair in pairs:
                if (key := pair.key.decode(errors="replace")) != keys.OWNER:
                    if await etcd.read(keys.OWNER) is None:  # Else our twin has just begun.
                        raise Failure(
                            f"etcd at {etcd.member} holds keys that are not this cluster's, such "
                            f"as {key!r}. Nothing was changed. Give Wherry an etcd of its own."
                        )
                    break
        await etcd.commit(Transaction({keys.OWNER: 0}, {keys.OWNER: mark}))
    if owner != mark:
        raise Failure(
            f"etcd at {etcd.member} holds another Wherry cluster. Nothing was changed. If that one "
            "is no longer wanted, delete its data with 'etcdctl del --prefix /wherry/'."
        )
