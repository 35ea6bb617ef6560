"""The two admission steps of policies: one enforces them, and one guards what they can read."""

from dataclasses import replace

from wherry.api.kinds import VALIDATING_ADMISSION_POLICIES, VALIDATING_ADMISSION_POLICY_BINDINGS
from wherry.api.objects import Key, Object

from ...admission.matching import is_exempt
from ...admission.step import Change, step
from ...field_errors import not_allowed, refusal
from ...target import Target
from .params import resource_for

_REVIEWS = ("authentication.k8s.io", "authorization.k8s.io")  # Questions, which change nothing.


@step("CREATE", "UPDATE", "DELETE", "CONNECT", subresources=None)
async def enforce_policies(change: Change) -> None:
    if not change.call.server.store.shelf(VALIDATING_ADMISSION_POLICY_BINDINGS).entries:
        return
    if not is_exempt(change) and change.kind.group not in _REVIEWS:
        from .enforcement import enforce  # With it comes the whole language.

        await enforce(change)


@step(
    "CREATE", "UPDATE", kinds=[VALIDATING_ADMISSION_POLICIES, VALIDATING_ADMISSION_POLICY_BINDINGS]
)
async def need_right_to_params(change: Change) -> None:
    """A policy's messages can quote its parameters, so its author must be allowed to read them."""
    server, user = change.call.server, change.call.user
    spec, old = change.new["spec"], change.old.get("spec", {})
    field = "paramKind" if change.kind == VALIDATING_ADMISSION_POLICIES else "paramRef"
    if field not in spec or all(spec.get(key) == old.get(key) for key in (field, "policyName")):
        return
    if field == "paramKind":
        kind = spec[field]
        wanted = _reading(change, kind)
        problem = (
            'must have "get" permission on all objects of the referenced paramKind '
            f"(kind={kind['kind']}, apiVersion={kind['apiVersion']})"
        )
    else:
        policy = await server.store.get(VALIDATING_ADMISSION_POLICIES, Key("", spec["policyName"]))
        name, namespace = spec[field].get("name", "*"), spec[field].get("namespace", "")
        wanted = _reading(change, policy["spec"].get("paramKind") if policy else None)
        wanted = replace(wanted, name=name, namespace=namespace)
        problem = 'does not have "get" permission on the object referenced by paramRef'
    if not (await server.gate.decide(user, wanted)).allowed:
        fault = not_allowed(f"spec.{field}", f"user {user.name} {problem}")
        raise refusal(change.kind, change.key.name, [fault])


def _reading(change: Change, param_kind: Object | None) -> Target:
    """Of a kind that is not known yet, that takes the right to read everything."""
    if param_kind and (found := resource_for(change.call.server.catalog, param_kind)):
        return Target("get", group=found.kind.group, plural=found.kind.plural, name="*")
    return Target("get", group="*", plural="*", name="*")
