"""The small checks that validation is put together from.

A check gets a value and its path, and gives that value's faults. `fields` and `each` join checks
into one for a whole tree, which spends nothing on what is absent. Faults come lazily, so that the
caller can stop after the first thousand.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from wherry.api.names import NameRule, dns_label, dns_subdomain, qualified_name
from wherry.api.objects import Object

from ..field_errors import FieldError, invalid, not_supported, required

Faults = Iterable[FieldError]
Check = Callable[[Any, str], Faults]

MAX_INT32 = 2**31 - 1
NOT_NEGATIVE = "must be greater than or equal to 0"


def anything(value: object, at: str) -> Faults:
    return ()


@dataclass(frozen=True)
class Needed:
    """In `fields`: the field must be there, and not be empty."""

    check: Check = anything
    detail: str = ""


NEEDED = Needed()


def fields(**checks: Check | Needed) -> Check:
    """Checks a struct: each of the named fields that it has, in this order."""
    plan = [
        (name, rule.check, rule.detail) if isinstance(rule, Needed) else (name, rule, None)
        for name, rule in checks.items()
    ]

    def check(thing: Object, at: str) -> Iterator[FieldError]:
        for name, inner, if_missing in plan:
            value = thing.get(name)
            if if_missing is not None and not value and value != {}:
                yield required(f"{at}.{name}", if_missing)
            elif value is not None:
                yield from inner(value, f"{at}.{name}")

    return check


def each(inner: Check) -> Check:
    def check(items: Sequence[object], at: str) -> Iterator[FieldError]:
        for index, item in enumerate(items):
            yield from inner(item, f"{at}[{index}]")

    return check


def all_of(*checks: Check) -> Check:
    def check(value: object, at: str) -> Iterator[FieldError]:
        for inner in checks:
            yield from inner(value, at)

    return check


def obeys(rule: NameRule) -> Check:
    return lambda text, at: [invalid(at, text, problem) for problem in rule(text)]


def one_of(*supported: str) -> Check:
    return lambda value, at: () if value in supported else [not_supported(at, value, supported)]


def chosen_from(*supported: str) -> Check:
    """Like `one_of`, but an empty text is reported as missing."""
    check = one_of(*supported)
    return lambda value, at: check(value, at) if value else [required(at)]


def between(least: int, most: int, wording: str = "") -> Check:
    wording = wording or f"must be between {least} and {most}, inclusive"
    return lambda number, at: () if least <= number <= most else [invalid(at, number, wording)]


def not_negative(number: int, at: str) -> Faults:
    return [invalid(at, number, NOT_NEGATIVE)] if number < 0 else ()


def positive(number: int, at: str) -> Faults:
    return [invalid(at, number, "must be greater than 0")] if number <= 0 else ()


def immutable(new: object, old: object, at: str) -> Faults:
    return [invalid(at, new, "field is immutable")] if new != old else ()


def repeats(keys: Iterable[Hashable]) -> Iterator[tuple[int, Any]]:
    """The place and value of each key that came before. Empty keys do not count."""
    seen = set()
    for index, key in enumerate(keys):
        if key and key in seen:
            yield index, key
        seen.add(key)


def present(thing: Mapping[str, object], names: Iterable[str]) -> list[str]:
    """Which members of a union are set."""
    return [name for name in names if name in thing]


def shaped(pattern: str, wording: str, *examples: str) -> NameRule:
    """A rule for a text's shape alone, worded as Kubernetes words those."""
    matches = re.compile(pattern).fullmatch
    shown = " or ".join(f"'{example}', " for example in examples)
    problem = f"{wording} (e.g. {shown}regex used for validation is '{pattern}')"
    return lambda text: [] if matches(text) else [problem]


_key_shape = shaped(
    "[-._a-zA-Z0-9]+",
    "a valid config key must consist of alphanumeric characters, '-', '_' or '.'",
    "key.name",
    "KEY_NAME",
    "key-name",
)


def config_key(text: str) -> list[str]:
    """The key of a ConfigMap or Secret, which may become the name of a file."""
    problems = ["must be no more than 253 characters"] if len(text) > 253 else []
    problems += _key_shape(text)
    if text in (".", ".."):
        problems.append(f"must not be '{text}'")
    elif text.startswith(".."):
        problems.append("must not start with '..'")
    return problems


is_dns_label = obeys(dns_label)
is_dns_subdomain = obeys(dns_subdomain)
is_qualified_name = obeys(qualified_name)
is_config_key = obeys(config_key)
