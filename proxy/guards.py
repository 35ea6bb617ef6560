"""Keeps the table's NetworkPolicy entries current, a change at a time. It does no I/O.

Only this node's pods have rules, and those name other pods through sets. So a pod elsewhere costs
one test for each such set, however many pods and policies the cluster has.
"""

from collections.abc import Collection, Hashable, Iterable
from typing import TypeVar

from wherry.api.objects import Key
from wherry.rules.network_policy import SYSTEM_NAMESPACE, Party, Policy

from .policy_rules import Roster, guard_entries
from .table import Table

V = TypeVar("V")


class Guards:
    def __init__(self, table: Table, node: str) -> None:
        self._table, self._node = table, node
        self._parties: dict[str, dict[str, Party]] = {}  # By namespace, then by name.
        self._local: dict[str, dict[str, Party]] = {}
        self._policies: dict[str, dict[str, Policy]] = {}
        self._ingresses: set[Key] = set()
        self._dns = Party(None)
        self._rosters: dict[str, Roster] = {}  # By the name of the set.
        self._members: dict[str, set[Key]] = {}  # Likewise.
        self._rules_are_stale = False

    def party(self, key: Key) -> Party | None:
        return self._parties.get(key.namespace, {}).get(key.name)

    def put_party(self, key: Key, party: Party | None) -> None:
        _file(self._parties, key, party)
        local = party if party and party.node == self._node else None
        self._rules_are_stale |= _file(self._local, key, local) != local
        for roster in self._rosters.values():
            self._enrol(roster, key, party)

    def put_policy(self, key: Key, policy: Policy | None) -> None:
        _file(self._policies, key, policy)
        self._rules_are_stale |= key.namespace in self._local

    def put_system(self, dns: Party, ingresses: Iterable[Party]) -> None:
        """Those that count as pods of kube-system. No real pod has a slash in its name."""
        new = {Key(SYSTEM_NAMESPACE, f"ingress/{each.address}"): each for each in ingresses}
        for key in self._ingresses | new.keys():
            self.put_party(key, new.get(key))
        self._dns, self._ingresses, self._rules_are_stale = dns, set(new), True

    def catch_up(self) -> None:
        if not self._rules_are_stale:
            return
        policies = {each: self._policies.get(each, {}).values() for each in self._local}
        local = [pod for pods in self._local.values() for pod in pods.values()]
        entries, rosters = guard_entries(policies, local, self._dns)
        self._table.put("guards", entries)
        before, self._rosters = self._rosters, rosters
        for name, roster in before.items():
            if roster != rosters.get(name):
                for key in self._members.pop(name):
                    self._table.put(_owner(roster, key), ())
        for name, roster in rosters.items():
            if roster != before.get(name):
                self._fill(roster)
        self._rules_are_stale = False

    def _fill(self, roster: Roster) -> None:
        self._members[roster.set.name] = set()
        namespaces: Collection[str] = roster.namespaces() or self._parties
        for namespace in namespaces:
            for name, party in self._parties.get(namespace, {}).items():
                self._enrol(roster, Key(namespace, name), party)

    def _enrol(self, roster: Roster, key: Key, party: Party | None) -> None:
        members, elements = self._members[roster.set.name], roster.elements(party) if party else []
        if elements or key in members:
            self._table.put(_owner(roster, key), elements)
            (members.add if elements else members.discard)(key)


def _owner(roster: Roster, key: Key) -> Hashable:
    """Each party owns its elements: for a moment two pods may have one address."""
    return "member", roster.set.name, key


def _file(by_namespace: dict[str, dict[str, V]], key: Key, new: V | None) -> V | None:
    """Returns what was there before. An empty namespace is left out."""
    by_name = by_namespace.setdefault(key.namespace, {})
    old = by_name.pop(key.name, None)
    if new:
        by_name[key.name] = new
    elif not by_name:
        del by_namespace[key.namespace]
    return old
