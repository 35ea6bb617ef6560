"""Named formats: `format.dns1123Label().validate(text)` lists what is wrong, if anything."""

import re
from base64 import b64decode
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from wherry.api import names

from ..overloads import function, scan
from ..values import NOTHING, Maybe
from .network import accepts, parse_url
from .times import parse_timestamp

_UUID = re.compile("-?".join(f"[0-9a-fA-F]{{{count}}}" for count in (8, 4, 4, 4, 12)))


@dataclass(frozen=True)
class Format:
    cel_type: ClassVar[str] = "kubernetes.NamedFormat"
    name: str


def _prefix(rule: names.NameRule) -> names.NameRule:
    """More will follow, so it may end in a dash."""
    return lambda text: rule(text[:-2] + "a" if len(text) > 1 and text.endswith("-") else text)


def _unless(test: Callable[[str], object], problem: str) -> names.NameRule:
    return lambda text: [] if test(text) else [problem]


_RULES: dict[str, names.NameRule] = {
    "dns1123Label": names.dns_label,
    "dns1123Subdomain": names.dns_subdomain,
    "dns1035Label": names.dns_1035_label,
    "dns1123LabelPrefix": _prefix(names.dns_label),
    "dns1123SubdomainPrefix": _prefix(names.dns_subdomain),
    "dns1035LabelPrefix": _prefix(names.dns_1035_label),
    "qualifiedName": names.qualified_name,
    "labelValue": names.label_value,
    "uri": _unless(accepts(parse_url), "invalid URI"),
    "uuid": _unless(_UUID.fullmatch, "does not match the UUID format"),
    "byte": _unless(accepts(partial(b64decode, validate=True)), "invalid base64"),
    "date": _unless(accepts(lambda text: parse_timestamp(text + "T00:00:00Z")), "invalid date"),
    "datetime": _unless(accepts(parse_timestamp), "invalid datetime"),
}


def _validate(format_: Format, text: str) -> Maybe:
    problems = _RULES[format_.name](text)
    return Maybe(problems) if problems else NOTHING


for _name in _RULES:
    function(f"format.{_name}() -> {Format.cel_type}", partial(Format, _name))
function(
    f"format.named(string) -> optional[{Format.cel_type}]",
    lambda name: Maybe(Format(name)) if name in _RULES else NOTHING,
)
function(
    f"{Format.cel_type}:validate(string) -> optional[list[string]]",
    _validate,
    lambda _, text: 32 * scan(text),
)
