"""A ClusterRole with an `aggregationRule` has the rules of all roles that its selectors match.

Unlike Kubernetes we gather from the plain roles at the end of each chain, never from what another
aggregate holds now. So two aggregates that select each other cannot keep a withdrawn right alive.
"""

from collections.abc import Collection

from wherry.api.kinds import CLUSTER_ROLES
from wherry.api.objects import Key, dig, key_of, labels_of, name_of
from wherry.api.selectors import Selector
from wherry.api.types import ClusterRole, PolicyRule
from wherry.client.controller import Controller

from .context import Context, Loop
from .edits import amend


def plan(aggregate: ClusterRole, roles: Collection[ClusterRole]) -> list[PolicyRule]:
    """Its rules, each once, in the order of its selectors and then of the roles' names."""
    rules: list[PolicyRule] = []
    visited, ordered = set(), sorted(roles, key=name_of)

    def gather(role: ClusterRole) -> None:
        visited.add(name_of(role))
        if not _is_aggregate(role):
            rules.extend(rule for rule in role.get("rules") or () if rule not in rules)
        for selector in map(Selector.of, dig(role, "aggregationRule.clusterRoleSelectors", ())):
            for source in ordered:
                if name_of(source) not in visited and selector.matches(labels_of(source)):
                    gather(source)

    gather(aggregate)
    return rules


def setup(context: Context) -> Loop:
    roles = context.informers.of(CLUSTER_ROLES)
    by_aggregation = roles.index(lambda role: [_is_aggregate(role)])

    async def reconcile(key: Key) -> None:
        if (role := roles.get(key)) and _is_aggregate(role):
            rules = plan(role, roles.all())
            if rules != (role.get("rules") or []):
                await amend(context.client, CLUSTER_ROLES, role, {"rules": rules})

    controller = Controller("aggregated-roles", reconcile, workers=1)
    controller.watch(roles, lambda _: map(key_of, by_aggregation[True]))
    return controller


def _is_aggregate(role: ClusterRole) -> bool:
    return role.get("aggregationRule") is not None
