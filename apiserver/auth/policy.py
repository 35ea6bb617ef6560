"""Which rules a user holds, by the roles and bindings in the watch cache.

All that is remembered here is dropped once any role or binding changes, so no answer is older
than the cache.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from wherry.api.kinds import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES, Kind
from wherry.api.objects import Key, Object, dig, name_of, namespace_of

from ..call import User
from ..target import Target
from .memo import Memo
from .rules import Rule
from .users import account_user_name

if TYPE_CHECKING:
    from ..store.store import Store

MOST_DECISIONS = 8192
MOST_QUESTION_CHARACTERS = 2048  # A longer one is answered, but not remembered.

Subject = tuple[str, str]  # "User" or "Group", and the name.


class RoleName(NamedTuple):
    kind: Kind[Object]
    key: Key


@dataclass(frozen=True)
class Grant:
    """What one binding gives to one of its subjects."""

    role: RoleName
    origin: str  # Such as `RoleBinding "a/ns" of Role "b" to User "c"`.


class Policy:
    def __init__(self, store: "Store") -> None:
        self._store = store
        self._revisions: tuple[int, ...] = ()
        self._grants: dict[str, Mapping[Subject, Sequence[Grant]]] = {}  # By namespace, or "".
        self._roles: dict[RoleName, Sequence[Rule] | None] = {}
        self._decisions = Memo[tuple[str, ...], Sequence[tuple[Grant, Rule]]](MOST_DECISIONS)

    def grants_allowing(self, user: User, target: Target) -> list[Grant]:
        self._forget_if_changed()
        # The name is no part of the question, so that one entry serves a whole collection.
        question = (target.verb, target.group, target.plural, target.subresource, target.namespace)
        asked = (*question, user.name, *user.groups)
        candidates = self._decisions.get(asked)
        if candidates is None:
            candidates = [
                (grant, rule)
                for grant in self.grants(user, target.namespace)
                for rule in self.rules(grant.role) or ()
                if rule.concerns(target)
            ]
            if len(asked) + sum(map(len, asked)) <= MOST_QUESTION_CHARACTERS:
                self._decisions.keep(asked, candidates)
        return [grant for grant, rule in candidates if rule.reaches(target)]

    def grants(self, user: User, namespace: str) -> Iterator[Grant]:
        """Those that hold everywhere, then those of the namespace, if one is given."""
        self._forget_if_changed()
        subjects = [("User", user.name), *(("Group", each) for each in dict.fromkeys(user.groups))]
        for scope in ("", namespace) if namespace else ("",):
            by_subject = self._grants_in(scope)
            for subject in subjects:
                yield from by_subject.get(subject, ())

    def rules(self, role: RoleName) -> Sequence[Rule] | None:
        """Of a role that a grant names. None if there is no such role."""
        if role not in self._roles:
            found = self._store.peek(role.kind, role.key)
            self._roles[role] = None if found is None else rules_of(found)
        return self._roles[role]

    def missing_roles(self, user: User, namespace: str) -> str:
        """Names the roles that the user is bound to but that do not exist: a common slip."""
        missing = dict.fromkeys(
            f'{role.kind.name.lower()}.{role.kind.group} "{role.key.name}" not found'
            for role in (grant.role for grant in self.grants(user, namespace))
            if self.rules(role) is None
        )
        return f"[{', '.join(missing)}]" if len(missing) > 1 else "".join(missing)

    def _grants_in(self, namespace: str) -> Mapping[Subject, Sequence[Grant]]:
        if (grants := self._grants.get(namespace)) is None:
            kind: Kind[Object] = ROLE_BINDINGS if namespace else CLUSTER_ROLE_BINDINGS
            grants = _by_subject(kind, self._store.peek_all(kind, namespace))
            if grants:  # A caller can name any number of namespaces that do not exist.
                self._grants[namespace] = grants
        return grants

    def _forget_if_changed(self) -> None:
        changed_at = self._store.changed_at
        revisions = (
            changed_at(ROLES),
            changed_at(ROLE_BINDINGS),
            changed_at(CLUSTER_ROLES),
            changed_at(CLUSTER_ROLE_BINDINGS),
        )
        if revisions != self._revisions:
            self._revisions = revisions
            self._grants.clear()
            self._roles.clear()
            self._decisions.clear()


def rules_of(role: Object) -> list[Rule]:
    return [Rule.of(rule) for rule in role.get("rules") or ()]


def role_of(binding: Object) -> RoleName:
    name = dig(binding, "roleRef.name", "")
    if dig(binding, "roleRef.kind") == ROLES.name:
        return RoleName(ROLES, Key(namespace_of(binding), name))
    return RoleName(CLUSTER_ROLES, Key("", name))


def _by_subject(kind: Kind[Object], bindings: Iterable[Object]) -> dict[Subject, list[Grant]]:
    grants = defaultdict(list)
    for binding in bindings:
        namespace, role = namespace_of(binding), role_of(binding)
        shown = f"{name_of(binding)}/{namespace}" if namespace else name_of(binding)
        origin = f'{kind.name} "{shown}" of {role.kind.name} "{role.key.name}"'
        for each in binding.get("subjects") or ():
            subject, name = (each["kind"], each["name"]), each["name"]
            if each["kind"] == "ServiceAccount":
                account = Key(each.get("namespace") or namespace, name)
                subject, name = ("User", account_user_name(account)), f"{name}/{account.namespace}"
            grants[subject].append(Grant(role, f'{origin} to {each["kind"]} "{name}"'))
    return grants
