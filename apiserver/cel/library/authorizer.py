"""`authorizer`: builds up a question about the caller's rights, and asks the server's gate."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

from wherry.api.names import dns_label, dns_subdomain
from wherry.api.selectors import parse_fields, parse_labels

from ...auth.gate import Verdict
from ...call import User
from ...target import Target
from ..overloads import function, scan

CHECK_COST = 350_000  # An expression can afford two.
_PACKAGE = "kubernetes.authorization"


@dataclass(frozen=True)
class _Question:
    decide: Callable[[User, Target], Verdict]
    user: User
    target: Target


class PathCheck(_Question):
    cel_type = f"{_PACKAGE}.PathCheck"


class GroupCheck(_Question):
    cel_type = f"{_PACKAGE}.GroupCheck"


class ResourceCheck(_Question):
    cel_type = f"{_PACKAGE}.ResourceCheck"


class Authorizer(_Question):
    """Its target is what the request is about."""

    cel_type = f"{_PACKAGE}.Authorizer"

    def request_resource(self) -> ResourceCheck:
        return ResourceCheck(self.decide, self.user, self.target)


@dataclass(frozen=True)
class Decision:
    cel_type: ClassVar[str] = f"{_PACKAGE}.Decision"
    verdict: Verdict


def _service_account(asker: Authorizer, namespace: str, name: str) -> Authorizer:
    if dns_subdomain(name):
        raise ValueError("Invalid service account name")
    if dns_label(namespace):
        raise ValueError("Invalid service account namespace")
    groups = ("system:serviceaccounts", f"system:serviceaccounts:{namespace}")
    return replace(asker, user=User(f"system:serviceaccount:{namespace}:{name}", groups))


def _filled(what: str, text: str) -> str:
    if not text.strip():
        raise ValueError(f"{what} must not be empty")
    return text


def _path(asker: Authorizer, path: str) -> PathCheck:
    return PathCheck(asker.decide, asker.user, Target("", _filled("path", path)))


def _group(asker: Authorizer, group: str) -> GroupCheck:
    return GroupCheck(asker.decide, asker.user, Target("", group=group, version="*"))


def _narrowed(field: str, asker: _Question, value: Any) -> ResourceCheck:
    return ResourceCheck(asker.decide, asker.user, replace(asker.target, **{field: value}))


def _label_selector(asker: ResourceCheck, text: str) -> ResourceCheck:
    parse_labels(text)  # It must be sound, though no rule of RBAC looks at labels.
    return asker


def _check(asker: _Question, verb: str) -> Decision:
    return Decision(asker.decide(asker.user, replace(asker.target, verb=verb)))


_A, _R, _D = Authorizer.cel_type, ResourceCheck.cel_type, Decision.cel_type
function(f"{_A}:serviceAccount(string, string) -> {_A}", _service_account)
function(f"{_A}:path(string) -> {PathCheck.cel_type}", _path)
function(f"{_A}:group(string) -> {GroupCheck.cel_type}", _group)
function(
    f"{GroupCheck.cel_type}:resource(string) -> {_R}",
    lambda asker, plural: _narrowed("plural", asker, _filled("resource", plural)),
)
for _field in "subresource", "namespace", "name":
    function(f"{_R}:{_field}(string) -> {_R}", partial(_narrowed, _field))
function(
    f"{_R}:fieldSelector(string) -> {_R}",
    lambda asker, text: _narrowed("fields", asker, parse_fields(text)),
    lambda _, text: 10 * scan(text),
)
function(f"{_R}:labelSelector(string) -> {_R}", _label_selector, lambda _, text: 10 * scan(text))
for _type in _R, PathCheck.cel_type:
    function(f"{_type}:check(string) -> {_D}", _check, lambda *_: CHECK_COST)
function(f"{_D}:allowed() -> bool", lambda decision: decision.verdict.allowed)
function(f"{_D}:reason() -> string", lambda decision: decision.verdict.reason)
# The gate answers from memory, so it cannot fail.
function(f"{_D}:errored() -> bool", lambda _: False)
function(f"{_D}:error() -> string", lambda _: "")
