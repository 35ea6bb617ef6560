"""A quota's account, counted afresh: what exists, plus what admission has let in and we have not
seen yet."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from wherry.api.objects import Json, Object, dig, editable
from wherry.rules.quotas import Usage, is_within, resource_behind, scopes_of, shown
from wherry.rules.reservations import Reservation, put_reservations, reservations_of


def resources_limited_by(quota: Object) -> set[str]:
    return set(filter(None, map(resource_behind, dig(quota, "spec.hard", {}))))


def recounted(
    quota: Object, usages: Mapping[str, Iterable[Usage]], is_over: Callable[[Reservation], bool]
) -> Json:
    """`usages` has the namespace's objects by resource. Of one that it lacks, the figures stand."""
    hard, scopes = dig(quota, "spec.hard", {}), scopes_of(quota)
    pending = [each for each in reservations_of(quota) if not is_over(each)]
    totals: Counter[str] = Counter()
    for reservation in pending:
        totals.update(reservation.amounts)
    for of_one_resource in usages.values():
        for usage in of_one_resource:
            if is_within(scopes, usage):
                totals.update(usage.amounts)
    used = {name: text for name, text in dig(quota, "status.used", {}).items() if name in hard}
    used |= {name: shown(name, totals[name]) for name in hard if resource_behind(name) in usages}
    result = editable(quota)
    result["status"] = {key: value for key, value in (("hard", hard), ("used", used)) if value}
    put_reservations(result, pending)
    return result
