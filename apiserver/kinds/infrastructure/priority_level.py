"""PriorityLevelConfiguration: a share of the API server, and how requests wait for it."""

import math
from collections.abc import Iterator
from typing import Any

from wherry.api.kinds import PRIORITY_LEVEL_CONFIGURATIONS
from wherry.api.objects import Json, Object, dig
from wherry.api.types import PriorityLevelConfiguration

from ...field_errors import FieldError, invalid, not_allowed, not_supported, required
from ...resource import AGE, NAME, Column, Part, Resource
from ..checks import MAX_INT32, between, fields
from ..reading import NONE, text_column
from .flow_schema import EXEMPT, validate_status
from .unused import unused_in

MOST_QUEUES = 10_000_000
MOST_HASH_BITS = 60  # A request's hand of queues is dealt from one hash.
_QUEUING = "spec.limited.limitResponse.queuing"
_QUEUING_DEFAULTS = {"handSize": 8, "queues": 64, "queueLengthLimit": 50}

_positive = between(1, MAX_INT32, "must be positive")
_check_shares = fields(
    nominalConcurrencyShares=between(0, MAX_INT32, "must be a non-negative integer"),
    lendablePercent=between(0, 100),
    borrowingLimitPercent=between(0, MAX_INT32, "if specified, must be a non-negative integer"),
)


def default(level: Json) -> None:
    for field, shares in ("exempt", 0), ("limited", 30):
        if (given := level["spec"].get(field)) is not None:
            given.setdefault("lendablePercent", 0)
            if given.get("nominalConcurrencyShares") is None:
                given["nominalConcurrencyShares"] = shares
    if (queuing := dig(level, _QUEUING)) is not None:
        queuing |= {name: queuing[name] or usual for name, usual in _QUEUING_DEFAULTS.items()}


def validate(level: Object, old: Object | None) -> Iterator[FieldError]:
    spec = level["spec"]
    if (level["metadata"].get("name") == EXEMPT) != (spec["type"] == "Exempt"):
        yield invalid(
            "spec.type", spec["type"], "must be 'Exempt' if and only if `name` is 'exempt'"
        )
    if spec["type"] == "Exempt":
        if "limited" in spec:
            yield not_allowed("spec.limited", "must be nil if the type is not Limited")
        yield from _check_shares(spec.get("exempt", {}), "spec.exempt")
    elif spec["type"] == "Limited":
        if "exempt" in spec:
            yield not_allowed("spec.exempt", "must be nil if the type is Limited")
        if "limited" not in spec:
            yield required("spec.limited", "must not be empty when type is Limited")
            return
        yield from _check_shares(spec["limited"], "spec.limited")
        yield from _response(spec["limited"]["limitResponse"], "spec.limited.limitResponse")
    else:
        yield not_supported("spec.type", spec["type"], ["Exempt", "Limited"])


def _response(response: Object, at: str) -> Iterator[FieldError]:
    match response["type"], response.get("queuing"):
        case "Reject", dict():
            yield not_allowed(_QUEUING, "must be nil if limited.limitResponse.type is not Limited")
        case "Queue", None:
            yield required(_QUEUING, "must not be empty if limited.limitResponse.type is Limited")
        case "Queue", dict() as queuing:
            yield from _queuing(queuing)
        case other, _ if other != "Reject":
            yield not_supported(f"{at}.type", other, ["Queue", "Reject"])


def _queuing(queuing: Object) -> Iterator[FieldError]:
    queues, hand, at = queuing["queues"], queuing["handSize"], f"{_QUEUING}.handSize"
    for name in _QUEUING_DEFAULTS:
        yield from _positive(queuing[name], f"{_QUEUING}.{name}")
    if queues > MOST_QUEUES:
        yield invalid(f"{_QUEUING}.queues", queues, f"must not be greater than {MOST_QUEUES}")
    if hand > max(queues, 0):
        yield invalid(at, hand, f"should not be greater than queues ({queues})")
    elif hand > 0 and (bits := math.ceil(math.log2(queues) * hand)) > MOST_HASH_BITS:
        needed = f"required entropy bits of deckSize {queues} and handSize {hand}"
        yield invalid(at, hand, f"{needed} should not be greater than {MOST_HASH_BITS}, not {bits}")


def _number(name: str, path: str) -> Column[Any]:
    return Column(name, lambda level, _: dig(level, path, NONE))


PRIORITY_LEVEL = Resource[PriorityLevelConfiguration](
    PRIORITY_LEVEL_CONFIGURATIONS,
    subresources=[Part("status", ["status"], validate_status)],
    default=default,
    validate=validate,
    warn=unused_in,
    generation=lambda level: level["spec"],
    columns=[
        NAME,
        text_column("Type", "spec.type"),
        _number("NominalConcurrencyShares", "spec.limited.nominalConcurrencyShares"),
        _number("Queues", f"{_QUEUING}.queues"),
        _number("HandSize", f"{_QUEUING}.handSize"),
        _number("QueueLengthLimit", f"{_QUEUING}.queueLengthLimit"),
        AGE,
    ],
)
