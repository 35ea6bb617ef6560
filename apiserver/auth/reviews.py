"""Reviews: questions about a token or a right, answered by the code that judges real requests."""

from collections.abc import Awaitable, Callable, Iterator

from wherry.api import kinds
from wherry.api.errors import BadRequest, Unauthorized
from wherry.api.kinds import Kind
from wherry.api.objects import Json, Object, dig
from wherry.api.selectors import EVERYTHING, Selector, parse_fields
from wherry.api.times import format_time, now

from ..call import Call, User
from ..field_errors import FieldError, invalid, refusal, required
from ..kinds.metadata import check_operator
from ..metadata import place
from ..resource import Resource
from ..target import Target
from .account_tokens import ISSUER
from .nodes import is_confined
from .rules import FIELDS, Rule
from .users import user_info

_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")


async def _review_token(call: Call, review: Json) -> Object:
    if not (token := dig(review, "spec.token")):
        raise BadRequest("token is required for TokenReview in authentication")
    audiences = dig(review, "spec.audiences") or [ISSUER]
    try:
        user, shared = await call.server.gate.review_token(token, audiences)
    except Unauthorized as error:
        return {**review, "status": {"user": {}, "error": error.message}}
    status = {"authenticated": True, "user": user_info(user), "audiences": shared}
    return {**review, "status": status}


async def _review_self(call: Call, review: Json) -> Object:
    metadata = {"creationTimestamp": format_time(now())}
    return {**review, "metadata": metadata, "status": {"userInfo": user_info(call.user)}}


async def _review_own_access(call: Call, review: Json) -> Object:
    _refuse(kinds.SELF_SUBJECT_ACCESS_REVIEWS, _question_faults(review))
    return await _decide(call, call.user, review)


async def _review_access(call: Call, review: Json) -> Object:
    spec = dig(review, "spec", {})
    _refuse(kinds.SUBJECT_ACCESS_REVIEWS, _question_faults(review), _subject_faults(spec))
    return await _decide(call, _subject(spec), review)


async def _review_local_access(call: Call, review: Json) -> Object:
    spec = dig(review, "spec", {})
    place(kinds.LOCAL_SUBJECT_ACCESS_REVIEWS, review, call.target.key)
    _refuse(
        kinds.LOCAL_SUBJECT_ACCESS_REVIEWS,
        _question_faults(review),
        _subject_faults(spec),
        _scope_faults(spec, call.target.namespace),
    )
    return await _decide(call, _subject(spec), review)


async def _review_own_rules(call: Call, review: Json) -> Object:
    if not (namespace := dig(review, "spec.namespace")):
        raise BadRequest("no namespace on request")
    await call.server.store.sync()
    user, policy = call.user, call.server.gate.policy
    grants = list(policy.grants(user, namespace))
    plain = [grant for grant in grants if not is_confined(user, grant)]
    rules = dict.fromkeys(rule for grant in plain for rule in policy.rules(grant.role) or ())
    status: Json = {
        "resourceRules": [_shown(rule) for rule in rules if rule.resources],
        "nonResourceRules": [_shown(rule) for rule in rules if rule.urls],
        "incomplete": plain != grants,
    }
    if status["incomplete"]:
        status["evaluationError"] = "node authorizer does not support user rule resolution"
    elif missing := policy.missing_roles(user, namespace):
        status["evaluationError"] = missing
    return {**review, "status": status}


async def _decide(call: Call, user: User, review: Json) -> Object:
    verdict = await call.server.gate.decide(user, target_of(review["spec"]))
    reason = {"reason": verdict.reason} if verdict.reason else {}
    return {**review, "status": {"allowed": verdict.allowed, **reason}}


def target_of(spec: Object) -> Target:
    if (asked := spec.get("resourceAttributes")) is None:
        asked = spec["nonResourceAttributes"]
        return Target(asked.get("verb", ""), asked.get("path", ""))
    return Target(
        asked.get("verb", ""),
        group=asked.get("group", ""),
        plural=asked.get("resource") or "*",  # Left empty, it would be taken for a path.
        subresource=asked.get("subresource", ""),
        namespace=asked.get("namespace", ""),
        name=asked.get("name", ""),
        fields=_fields(asked.get("fieldSelector") or {}),
    )


def _fields(selector: Object) -> Selector:
    """A selector only ever narrows a request, so what cannot be read of it is left out."""
    terms = [t for t in selector.get("requirements") or () if t["operator"] in _OPERATORS]
    try:
        return parse_fields(selector.get("rawSelector", "")) & Selector.of_expressions(terms)
    except ValueError:
        return EVERYTHING


def _subject(spec: Object) -> User:
    return User(spec.get("user", ""), tuple(spec.get("groups") or ()), spec.get("uid", ""))


def _question_faults(review: Object) -> Iterator[FieldError]:
    spec, metadata = dig(review, "spec", {}), dig(review, "metadata", {})
    if any(metadata[field] for field in metadata.keys() - {"namespace", "managedFields"}):
        yield invalid("metadata", metadata, "must be empty")
    resource, path = spec.get("resourceAttributes"), spec.get("nonResourceAttributes")
    if resource is not None and path is not None:
        why = "cannot be specified in combination with resourceAttributes"
        yield invalid("spec.nonResourceAttributes", path, why)
    if resource is None and path is None:
        why = "exactly one of nonResourceAttributes or resourceAttributes must be specified"
        yield invalid("spec.resourceAttributes", None, why)
    for field in "resourceAttributes.fieldSelector", "resourceAttributes.labelSelector":
        if (selector := dig(spec, field)) is not None:
            yield from _selector_faults(f"spec.{field}", selector)


def _selector_faults(field: str, selector: Object) -> Iterator[FieldError]:
    text, terms = selector.get("rawSelector"), selector.get("requirements") or ()
    if text and terms:
        why = "may not specified at the same time as requirements"
        yield invalid(f"{field}.rawSelector", text, why)
    if not text and not terms:
        why = f"when {field} is specified, requirements or rawSelector is required"
        yield required(f"{field}.requirements", why)
    for index, term in enumerate(terms):
        if term["operator"] in _OPERATORS:  # One from a newer client is left out of the question.
            yield from check_operator(term, f"{field}.requirements[{index}]", "")


def _subject_faults(spec: Object) -> Iterator[FieldError]:
    if not spec.get("user") and not spec.get("groups"):
        yield invalid("spec.user", "", "at least one of user or group must be specified")


def _scope_faults(spec: Object, namespace: str) -> Iterator[FieldError]:
    """Whoever may ask about one namespace learns nothing of the others."""
    resource, path = spec.get("resourceAttributes"), spec.get("nonResourceAttributes")
    if resource is not None and (asked := resource.get("namespace", "")) != namespace:
        yield invalid("spec.resourceAttributes.namespace", asked, "must match metadata.namespace")
    if path is not None:
        yield invalid("spec.nonResourceAttributes", path, "disallowed on this kind of request")


def _refuse(kind: Kind[Object], *checks: Iterator[FieldError]) -> None:
    if faults := [fault for check in checks for fault in check]:
        raise refusal(kind, "", faults)


def _shown(rule: Rule) -> Json:
    return {field: sorted(values) for field, values in zip(FIELDS, rule, strict=True) if values}


def _review(
    kind: Kind[Object], answer: Callable[[Call, Json], Awaitable[Object]]
) -> Resource[Object]:
    return Resource(kind, verbs=["create"], answer=answer)


REVIEW_RESOURCES = [
    _review(kinds.SELF_SUBJECT_REVIEWS, _review_self),
    _review(kinds.TOKEN_REVIEWS, _review_token),
    _review(kinds.LOCAL_SUBJECT_ACCESS_REVIEWS, _review_local_access),
    _review(kinds.SELF_SUBJECT_ACCESS_REVIEWS, _review_own_access),
    _review(kinds.SELF_SUBJECT_RULES_REVIEWS, _review_own_rules),
    _review(kinds.SUBJECT_ACCESS_REVIEWS, _review_access),
]
