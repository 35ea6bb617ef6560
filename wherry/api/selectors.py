"""Selectors: which objects a query, a controller or a scheduling rule means.

Label selectors come as text (`env in (prod, test),!canary`) or as objects (`matchLabels`), and
field selectors as text (`spec.nodeName=node-1`). All become one `Selector`.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from .names import label_value, qualified_name
from .objects import Object

_WORD = r"[^\s,()!=<>]"
_TERM = re.compile(
    rf"!\s*(?P<absent>{_WORD}+)"
    rf"|(?P<key>{_WORD}++)(?:"
    rf"\s*(?P<sign>==|=|!=|<|>)\s*(?P<value>{_WORD}*)"
    rf"|\s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\)"
    rf")?"
)
_LABEL_TERMS = re.compile(r"((?:[^,(]|\([^)]*+\)?)*+),")  # Commas in brackets do not split.
_FIELD_TERMS = re.compile(r"((?:[^,\\]|\\.)*+),", re.DOTALL)
_FIELD_TERM = re.compile(r"([^=!\\]*)(==|=|!=)((?:[^=\\]|\\[\\,=])*)")
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}
_OPERATORS |= {">": "Gt", "<": "Lt"}
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


@dataclass(frozen=True, slots=True)
class Requirement:
    key: str
    operator: str  # In, NotIn, Exists, DoesNotExist, Gt or Lt.
    values: frozenset[str] = frozenset()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                (bound,) = self.values
                if _INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound):
                    sign = 1 if self.operator == "Gt" else -1
                    return sign * int(value) > sign * int(bound)
        return False

    def __str__(self) -> str:
        values = ",".join(sorted(self.values))
        single = len(self.values) == 1
        return {
            "In": f"{self.key}={values}" if single else f"{self.key} in ({values})",
            "NotIn": f"{self.key}!={values}" if single else f"{self.key} notin ({values})",
            "DoesNotExist": f"!{self.key}",
            "Gt": f"{self.key}>{values}",
            "Lt": f"{self.key}<{values}",
        }.get(self.operator, self.key)


@dataclass(frozen=True, slots=True)
class Selector:
    """Requirements that must all hold. With none, it matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def equal_to(cls, labels: Mapping[str, str]) -> Self:
        return cls(tuple(Requirement(k, "In", frozenset([v])) for k, v in labels.items()))

    @classmethod
    def of_expressions(cls, expressions: Iterable[Object]) -> Self:
        return cls(
            tuple(
                Requirement(each["key"], each["operator"], frozenset(each.get("values") or ()))
                for each in expressions
            )
        )

    @classmethod
    def of(cls, selector: Object | None) -> "Selector":
        """From a LabelSelector. An empty one matches everything, but a missing one nothing."""
        if selector is None:
            return NOTHING
        labels = cls.equal_to(selector.get("matchLabels") or {})
        return labels & cls.of_expressions(selector.get("matchExpressions") or ())

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 - all() doubles the time of a list.
            if not requirement.matches(labels):
                return False
        return True

    def exact(self, key: str) -> str | None:
        """The one value that `key` must have, if there is one. An index can then be used."""
        for each in self.requirements:
            if each.key == key and each.operator == "In" and len(each.values) == 1:
                return next(iter(each.values))
        return None

    def __and__(self, other: "Selector") -> "Selector":
        return Selector(self.requirements + other.requirements)

    def __str__(self) -> str:
        return ",".join(map(str, sorted(self.requirements, key=lambda each: each.key)))


EVERYTHING = Selector()
NOTHING = Selector((Requirement("", "In"),))


def parse_labels(text: str) -> Selector:
    """Raises ValueError, naming the term at fault."""
    if not text.strip():
        return EVERYTHING
    if text.rfind("(") > text.rfind(")"):
        raise ValueError("unable to parse requirement: a '(' is not closed")
    return Selector(tuple(_label_term(term.strip()) for term in _LABEL_TERMS.findall(text + ",")))


def _label_term(text: str) -> Requirement:
    if not (term := _TERM.fullmatch(text)):
        raise ValueError(
            f"unable to parse requirement {text!r}: "
            "expected key, !key, key=value, key!=value, key in (values) or key notin (values)"
        )
    key, values = term["absent"] or term["key"], []
    if sign := term["sign"] or term["word"]:
        operator = _OPERATORS[sign]
        values = [each.strip() for each in (term["value"] or term["values"] or "").split(",")]
    else:
        operator = "DoesNotExist" if term["absent"] else "Exists"
    problems = [f"key {key!r}: {problem}" for problem in qualified_name(key)]
    problems += [f"value {each!r}: {problem}" for each in values for problem in label_value(each)]
    if operator in ("Gt", "Lt") and not _INTEGER.fullmatch(values[0]):
        problems.append(f"the value after {sign!r} must be an integer")
    if problems:
        raise ValueError(f"unable to parse requirement: {problems[0]}")
    return Requirement(key, operator, frozenset(values))


def parse_fields(text: str) -> Selector:
    r"""In a value, `\`, `,` and `=` are escaped with a backslash. Raises ValueError."""
    if (len(text) - len(text.rstrip("\\"))) % 2:
        raise ValueError(f"invalid selector: {text!r} ends in an unfinished escape")
    requirements = []
    for written in filter(None, _FIELD_TERMS.findall(text + ",")):
        if not (term := _FIELD_TERM.fullmatch(written)):
            raise ValueError(f"invalid selector: '{text}'; can't understand '{written}'")
        value = re.sub(r"\\(.)", r"\1", term[3])
        if term[1] or value:  # Kubernetes passes over a bare `=`.
            requirements.append(Requirement(term[1], _OPERATORS[term[2]], frozenset([value])))
    return Selector(tuple(requirements))


def field_term(field: str, value: str) -> str:
    """`field=value`, such that `value` stays one value whatever it holds."""
    return field + "=" + re.sub(r"([\\,=])", r"\\\1", value)
