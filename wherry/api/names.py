"""What may be a name, a label's key or its value. Each check lists what is wrong, if anything."""

import re
from collections.abc import Callable

NameRule = Callable[[str], list[str]]

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"
_QUALIFIED = "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]"
_ENDS = "must start and end with an alphanumeric character"


def rule(pattern: str, limit: int, wording: str, *examples: str) -> NameRule:
    """A check of length and shape, in Kubernetes' wording."""
    matches = re.compile(pattern).fullmatch
    shown = " or ".join(f"'{example}', " for example in examples)
    misshapen = f"{wording} (e.g. {shown}regex used for validation is '{pattern}')"

    def check(text: str) -> list[str]:
        too_long = [f"must be no more than {limit} characters"] if len(text) > limit else []
        return too_long if matches(text) else [*too_long, misshapen]

    return check


_label = rule(
    _LABEL,
    63,
    f"a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', "
    f"and {_ENDS}",
    "my-name",
    "123-abc",
)
dns_subdomain = rule(
    _SUBDOMAIN,
    253,
    f"a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, "
    f"'-' or '.', and {_ENDS}",
    "example.com",
)
dns_1035_label = rule(
    "[a-z]([-a-z0-9]*[a-z0-9])?",
    63,
    "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an "
    "alphabetic character, and end with an alphanumeric character",
    "my-name",
    "abc-123",
)
label_value = rule(
    f"({_QUALIFIED})?",
    63,
    f"a valid label must be an empty string or consist of alphanumeric characters, "
    f"'-', '_' or '.', and {_ENDS}",
    "MyValue",
    "my_value",
    "12345",
)
_name_part = rule(
    _QUALIFIED,
    63,
    f"must consist of alphanumeric characters, '-', '_' or '.', and {_ENDS}",
    "MyName",
    "my.name",
    "123-abc",
)


def dns_label(text: str) -> list[str]:
    problems = _label(text)
    if "." in text and re.fullmatch(_SUBDOMAIN, text):
        problems[-1] = "must not contain dots"
    return problems


def qualified_name(text: str) -> list[str]:
    """A name with an optional prefix, such as `example.com/team`: the key of a label."""
    prefix, slash, name = text.rpartition("/")
    if "/" in prefix:
        suffix = "with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')"
        return [f"a qualified name {_name_part('/')[0]} {suffix}"]
    problems = []
    if slash:
        found = dns_subdomain(prefix) if prefix else ["must be non-empty"]
        problems += [f"prefix part {problem}" for problem in found]
    if not name:
        problems.append("name part must be non-empty")
    return problems + [f"name part {problem}" for problem in _name_part(name)]


def path_segment(text: str) -> list[str]:
    """The least that any name must be: one step of a URL's path."""
    if text in (".", ".."):
        return [f"may not be '{text}'"]
    return [f"may not contain '{sign}'" for sign in "/%" if sign in text]
