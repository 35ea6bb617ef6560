"""Puts a change before each policy that is bound to it, and does what the bindings say."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from wherry.api.errors import ApiError, forbidden
from wherry.api.kinds import (
    NAMESPACES,
    VALIDATING_ADMISSION_POLICIES,
    VALIDATING_ADMISSION_POLICY_BINDINGS,
)
from wherry.api.objects import Json, Key, Object, decode, encode, name_of

from ...admission.matching import Criteria, admission_request, match
from ...admission.step import Change
from ...resource import Resource
from ...store.store import Store
from ..admission_scope import values_for
from .compiled import CompiledPolicy, compile_policy
from .judging import Failure, Findings, judge
from .params import Misconfigured, find_params, resource_for

FAILURES_NOTE = "validation.policy.admission.k8s.io/validation_failure"
_CODES = {"Invalid": 422, "Forbidden": 403, "RequestEntityTooLarge": 413}
_ANY_REQUEST = {"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*/*"]}


@dataclass(frozen=True)
class Binding:
    name: str
    spec: Object
    criteria: Criteria


@dataclass(frozen=True)
class Policy:
    name: str
    spec: Object
    encoded_spec: bytes
    criteria: Criteria
    bindings: list[Binding]


@dataclass
class Outcome:
    denials: list[tuple[str, str]] = field(default_factory=list)  # Messages and reasons.
    warnings: list[str] = field(default_factory=list)
    audited: list[Json] = field(default_factory=list)
    annotations: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def deny(self, policy: Policy, binding: Binding | None, failure: Failure) -> None:
        who = _named(policy, binding)
        self.denials.append((f"{who} denied request: {failure.message}", failure.reason))

    def add(self, policy: Policy, binding: Binding, findings: Findings) -> None:
        actions = binding.spec["validationActions"]
        for failure in findings.failures:
            if failure.denies or "Deny" in actions:
                self.deny(policy, binding, failure)
            if "Warn" in actions:
                who = _named(policy, binding)
                self.warnings.append(f"Validation failed for {who}: {failure.message}")
            if "Audit" in actions:
                names = {"message": failure.message, "policy": policy.name, "binding": binding.name}
                place = {"expressionIndex": failure.index, "validationActions": actions}
                self.audited.append(names | place)
        for key, value in findings.annotations.items():
            self.annotations[f"{policy.name}/{key}"].append(value)


async def enforce(change: Change) -> None:
    call, store, outcome = change.call, change.call.server.store, Outcome()
    kinds = VALIDATING_ADMISSION_POLICIES, VALIDATING_ADMISSION_POLICY_BINDINGS
    for policy in _bound_policies(store, *(store.changed_at(kind) for kind in kinds)):
        if version := await match(policy.criteria, change):
            await _apply(policy, change, version, outcome)
    # A write that loses a race is admitted again.
    call.warnings += [each for each in dict.fromkeys(outcome.warnings) if each not in call.warnings]
    for key, values in outcome.annotations.items():
        call.audit_notes[key] = ", ".join(dict.fromkeys(values))
    if outcome.audited:
        call.audit_notes[FAILURES_NOTE] = encode(outcome.audited).decode()
    if outcome.denials:
        message, reason = outcome.denials[0]
        refusal = forbidden(change.kind, change.key.name, message, causes=[{"message": message}])
        raise ApiError.from_status(refusal.status() | {"code": _CODES[reason], "reason": reason})


async def _apply(policy: Policy, change: Change, version: Resource[Any], outcome: Outcome) -> None:
    server, strict = change.call.server, policy.spec["failurePolicy"] == "Fail"
    param_kind = policy.spec.get("paramKind")
    source = resource_for(server.catalog, param_kind) if param_kind else None
    if param_kind and not source:
        if strict:
            named = f"{param_kind['apiVersion']}, Kind={param_kind['kind']}"
            why = f"failed to find resource referenced by paramKind: '{named}'"
            outcome.deny(policy, None, Failure(f"failed to configure policy: {why}"))
        return
    values: dict[str, Any] = {}
    for binding in policy.bindings:
        if not await match(binding.criteria, change):
            continue
        found: list[Json] | list[None] = [None]
        try:
            if source and (reference := binding.spec.get("paramRef")):
                found = await find_params(server, source, reference, change.key.namespace)
        except Misconfigured as error:
            if strict:
                outcome.deny(policy, binding, Failure(f"failed to configure binding: {error}"))
            continue
        values = values or await _values(change, version)
        for params in found:
            given = values | {"params": params} if source else values
            outcome.add(policy, binding, judge(policy.spec, _compiled(policy.encoded_spec), given))
            await asyncio.sleep(0)  # Each run is bounded, but their number is not.


async def _values(change: Change, version: Resource[Any]) -> dict[str, Any]:
    request = await admission_request(change, version)
    values = values_for(change.call, request, request["object"], request["oldObject"])
    if name := change.key.namespace:
        values["namespaceObject"] = await change.call.server.store.lookup(NAMESPACES, Key("", name))
    return values


def _named(policy: Policy, binding: Binding | None) -> str:
    bound = f" with binding '{binding.name}'" if binding else ""
    return f"ValidatingAdmissionPolicy '{policy.name}'{bound}"


@lru_cache(maxsize=1)
def _bound_policies(store: Store, *_revisions: int) -> list[Policy]:
    bindings: dict[str, list[Binding]] = defaultdict(list)
    for each in sorted(store.peek_all(VALIDATING_ADMISSION_POLICY_BINDINGS), key=name_of):
        wanted: Object = each["spec"].get("matchResources") or {}
        criteria = Criteria.of(wanted, wanted.get("resourceRules") or [_ANY_REQUEST])
        bindings[each["spec"]["policyName"]].append(Binding(name_of(each), each["spec"], criteria))
    policies = []
    for name in sorted(bindings):
        if policy := store.peek(VALIDATING_ADMISSION_POLICIES, Key("", name)):
            spec: Object = policy["spec"]
            criteria = Criteria.of(
                spec["matchConstraints"], spec["matchConstraints"]["resourceRules"]
            )
            policies.append(Policy(name, spec, encode(spec), criteria, bindings[name]))
    return policies


@lru_cache(maxsize=1024)
def _compiled(encoded_spec: bytes) -> CompiledPolicy:
    return compile_policy(decode(encoded_spec))
