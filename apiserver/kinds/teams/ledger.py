"""Budgets and quotas keep their accounts in their status, which a request for another object
writes on its way. A compare-and-swap makes each entry safe among any number of API servers."""

from collections.abc import Callable
from contextlib import suppress

from wherry.api.errors import NotFound
from wherry.api.kinds import Kind
from wherry.api.objects import Json, Key, Object

from ...call import Call
from ...target import Target


async def book(call: Call, kind: Kind[Object], key: Key, entry: Callable[[Json], object]) -> None:
    """`entry` edits the account or refuses, again after each lost race. One that is gone limits
    nothing, and a dry run writes nothing."""
    from ...writes import amend  # The write path imports this package.

    target = Target("update", "", kind.group, kind.version, kind.plural, "status", *key)
    headers = {"user-agent": "wherry-apiserver"}

    def change(account: Json) -> None:
        entry(account)

    with suppress(NotFound):
        await amend(Call(call.server, target, headers=headers, dry_run=call.dry_run), change)
