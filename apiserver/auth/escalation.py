"""Nobody grants a right that they do not hold, unless they may `escalate` or `bind` that role."""

from collections.abc import Iterable, Sequence
from itertools import islice

from wherry.api.errors import Forbidden, forbidden, not_found
from wherry.api.kinds import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES, Kind
from wherry.api.objects import Object, dig, encode

from ..admission.step import Change, step
from ..target import Target
from .nodes import is_confined
from .policy import role_of, rules_of
from .rules import Right, Rule, not_held
from .users import MASTERS

MOST_RIGHTS = 100_000  # One short rule can multiply out to billions. `admin` has under 1,000.
MOST_RIGHTS_SHOWN = 500
MOST_HELD_RULES = 5000  # To leave out the narrowest can only refuse more.
_EVERYTHING = [
    Rule.of({"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]}),
    Rule.of({"verbs": ["*"], "nonResourceURLs": ["*"]}),
]
_BOOKKEEPING = ("ownerReferences", "finalizers", "managedFields", "resourceVersion", "generation")


@step("CREATE", "UPDATE", kinds=[ROLES, CLUSTER_ROLES])
async def roles_within_own_rights(change: Change) -> None:
    # The name is the URL's, as in any other decision: a POST has none.
    if _is_exempt(change) or await _may(change, "escalate", change.kind, change.call.target.name):
        return
    _require_held(change, rules_of(change.new))
    selectors = "aggregationRule.clusterRoleSelectors"  # They could gather any role at all.
    aggregates = dig(change.new, selectors) or dig(change.old, selectors)
    if aggregates and any(not_held(_held(change), _EVERYTHING)):
        raise _refusal(change, "must have cluster-admin privileges to use the aggregationRule")


@step("CREATE", "UPDATE", kinds=[ROLE_BINDINGS, CLUSTER_ROLE_BINDINGS])
async def bindings_within_own_rights(change: Change) -> None:
    kind, key = role_of(change.new)
    if _is_exempt(change) or await _may(change, "bind", kind, key.name):
        return
    if (role := await change.call.server.store.get(kind, key)) is None:
        raise not_found(kind, key.name)
    _require_held(change, rules_of(role))


def _is_exempt(change: Change) -> bool:
    """The garbage collector edits the owners and finalizers of roles that it does not hold."""

    def substance(thing: Object) -> Object:
        metadata = {k: v for k, v in thing["metadata"].items() if k not in _BOOKKEEPING}
        return {**thing, "metadata": metadata}

    if MASTERS in change.call.user.groups:
        return True
    return bool(change.old) and substance(change.new) == substance(change.old)


async def _may(change: Change, verb: str, kind: Kind[Object], name: str) -> bool:
    target = Target(
        verb, group=kind.group, plural=kind.plural, namespace=change.key.namespace, name=name
    )
    return (await change.call.server.gate.decide(change.call.user, target)).allowed


def _held(change: Change) -> list[Rule]:
    user, policy = change.call.user, change.call.server.gate.policy
    grants = policy.grants(user, change.key.namespace)
    roles = {grant.role for grant in grants if not is_confined(user, grant)}
    rules = {rule for role in roles for rule in policy.rules(role) or ()}
    return sorted(rules, key=lambda rule: bool(rule.names))[:MOST_HELD_RULES]


def _require_held(change: Change, wanted: Sequence[Rule]) -> None:
    if sum(rule.size for rule in wanted) > MOST_RIGHTS:
        raise _refusal(
            change,
            f"the rules stand for more than {MOST_RIGHTS} permissions, too many to compare with "
            "those held: split the role, or get the right to escalate or bind it",
        )
    if lacking := list(islice(not_held(_held(change), wanted), MOST_RIGHTS_SHOWN)):
        user = change.call.user
        raise _refusal(
            change,
            f'user "{user.name}" (groups={_listed(user.groups)}) is attempting to grant RBAC '
            "permissions not currently held:\n" + "\n".join(describe(lacking)),
        )


def describe(rights: Iterable[Right]) -> list[str]:
    """A line for each resource or URL, with its verbs."""
    verbs: dict[str, dict[str, None]] = {}
    for verb, group, resource, name, url in rights:
        if url is not None:
            subject = f"NonResourceURLs:{_listed([url])}"
        else:
            subject = f"APIGroups:{_listed([group])}, Resources:{_listed([resource])}"
            subject += "" if name is None else f", ResourceNames:{_listed([name])}"
        verbs.setdefault(subject, {})[verb] = None
    return sorted(f"{{{subject}, Verbs:{_listed(each)}}}" for subject, each in verbs.items())


def _listed(values: Iterable[str]) -> str:
    return "[" + " ".join(encode(each[:253]).decode() for each in values) + "]"


def _refusal(change: Change, why: str) -> Forbidden:
    return forbidden(change.kind, change.key.name, why)
