"""A write that uses more of a quota is charged to it before it is stored, or else refused.

The charge is a compare-and-swap on the quota, so no number of concurrent writes can overrun it.
Giving back is the controller's job. `wherry.rules.reservations` keeps the two from crossing.
"""

import asyncio
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import cast
from weakref import WeakValueDictionary

from wherry.api import times
from wherry.api.errors import ApiError, forbidden
from wherry.api.kinds import PERSISTENT_VOLUME_CLAIMS, PODS, RESOURCE_QUOTAS, SERVICES, Kind
from wherry.api.objects import Json, Key, Object, dig, editable, key_of, name_of, version_of
from wherry.api.quantity import milli
from wherry.api.types import PodSpec
from wherry.rules.pods import all_containers
from wherry.rules.quotas import Amounts, is_within, resource_behind, scopes_of, shown, usage_of
from wherry.rules.reservations import Reservation, put_reservations, reservations_of

from ...admission.step import Change, step
from ...store.entries import Query
from .ledger import book

_CAN_GROW = (PODS, SERVICES, PERSISTENT_VOLUME_CLAIMS)  # A pod, by moving into another scope.
_MUST_BE_GIVEN = ("cpu", "memory", "limits.cpu", "limits.memory", "requests.cpu", "requests.memory")

# Only to save work: a namespace's writers queue here rather than lose races in etcd.
_turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


@dataclass(frozen=True)
class Request:
    kind: Kind[Object]
    new: Object
    old: Object  # Empty for a create.
    since: int  # The revision on which the write was decided.
    now: datetime


@step("CREATE", "UPDATE", subresources=("", "resize"))
async def charge_quotas(change: Change) -> None:
    store, namespace = change.call.server.store, change.key.namespace
    if not namespace or (change.old and change.kind not in _CAN_GROW):
        return
    if not store.shelf(RESOURCE_QUOTAS).select(Query(namespace)):
        return
    since = version_of(change.old) if change.old else store.cache.revision
    if not change.old and store.entry(change.kind, change.key):
        return  # It is about to be refused, since the name is taken.
    async with _turns.setdefault(namespace, asyncio.Lock()):
        request = Request(change.kind, change.new, change.old, since, times.now())
        try:
            due = _due(store.peek_all(RESOURCE_QUOTAS, namespace), request)
        except ApiError:
            await store.sync()  # Something may just have been freed.
            due = _due(store.peek_all(RESOURCE_QUOTAS, namespace), request)
        if not change.call.dry_run:
            await _charge_all(change, due, request)


def _due(quotas: Iterable[Object], request: Request) -> list[Key]:
    """A trial on copies, so that no quota is charged for what another would refuse."""
    return [key_of(quota) for quota in quotas if charge(editable(quota), request)]


async def _charge_all(change: Change, due: Sequence[Key], request: Request) -> None:
    for index, key in enumerate(due):
        try:
            await book(change.call, RESOURCE_QUOTAS, key, partial(charge, request=request))
        except ApiError:
            for charged in due[:index]:
                await book(change.call, RESOURCE_QUOTAS, charged, partial(refund, request=request))
            raise


def charge(quota: Json, request: Request) -> bool:
    """Add to the quota what the write needs, or refuse it. False if it needs nothing."""
    if not (amounts := _growth(quota, request)):
        return False
    resource, name = request.kind.resource, name_of(request.new)
    wanted = Reservation(resource, name, not request.old, request.since, request.now, amounts)
    # The overdue stay in `used` until the next recount, but must not pile up while there is none.
    others = [each for each in reservations_of(quota) if not each.is_overdue(request.now)]
    paid: Counter[str] = Counter()
    if rival := next((each for each in others if each.is_rival_of(wanted)), None):
        others.remove(rival)
        paid.update(rival.amounts)
        since, amounts = max(rival.since, request.since), dict(paid | Counter(amounts))
        wanted = Reservation(resource, name, wanted.is_new, since, request.now, amounts, True)
    _add(quota, Counter(amounts) - paid, request)
    put_reservations(quota, [*others, wanted])
    return True


def refund(quota: Json, request: Request) -> None:
    """Undo `charge`, unless another write has come to rely on it."""
    reservations, used = reservations_of(quota), dig(quota, "status.used", {})
    ours = request.kind.resource, name_of(request.new), request.now
    for each in list(reservations):
        if (each.resource, each.name, each.made) == ours and not each.is_shared:
            reservations.remove(each)
            for name in each.amounts.keys() & used.keys():
                used[name] = shown(name, max(milli(used[name]) - each.amounts[name], 0))
    put_reservations(quota, reservations)


def _growth(quota: Object, request: Request) -> dict[str, int]:
    resource, scopes = request.kind.resource, scopes_of(quota)
    names = [each for each in dig(quota, "status.hard", {}) if resource_behind(each) == resource]
    if not names or not is_within(scopes, usage := usage_of(resource, request.new, request.now)):
        return {}
    amounts = Counter(usage.amounts)
    if request.old and is_within(scopes, before := usage_of(resource, request.old, request.now)):
        amounts.subtract(before.amounts)
    elif request.kind == PODS and (unsaid := _unsaid(cast(PodSpec, request.new["spec"]), names)):
        raise _refusal(request, f"failed quota: {name_of(quota)}: must specify {unsaid}")
    return {name: amounts[name] for name in sorted(names) if amounts[name] > 0}


def _unsaid(spec: PodSpec, limited: Iterable[str]) -> str:
    """A container that names no amount could use any, so CPU and memory must be given."""
    if spec.get("resources"):
        return ""
    gaps = []
    for name in sorted(set(limited).intersection(_MUST_BE_GIVEN)):
        path = f"resources.{name}" if "." in name else f"resources.requests.{name}"
        if lacking := [each["name"] for each in all_containers(spec) if not dig(each, path)]:
            gaps.append(f"{name} for: {','.join(sorted(lacking))}")
    return "; ".join(gaps)


def _add(quota: Json, amounts: Amounts, request: Request) -> None:
    hard, used = quota["status"]["hard"], quota["status"].get("used", {})
    if unknown := ",".join(name for name in amounts if name not in used):
        raise _refusal(request, f"status unknown for quota: {name_of(quota)}, resources: {unknown}")
    totals = {name: milli(used[name]) + amount for name, amount in amounts.items()}
    if over := sorted(name for name, total in totals.items() if total > milli(hard[name])):
        asked = {name: shown(name, amounts[name]) for name in over}
        accounts = ", ".join(
            f"{title}: " + ",".join(f"{name}={account[name]}" for name in over)
            for title, account in (("requested", asked), ("used", used), ("limited", hard))
        )
        raise _refusal(request, f"exceeded quota: {name_of(quota)}, {accounts}")
    used.update({name: shown(name, total) for name, total in totals.items()})


def _refusal(request: Request, why: str) -> ApiError:
    return forbidden(request.kind, name_of(request.new), why)
