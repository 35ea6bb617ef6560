"""A pod or a template as the standards' checks look at it, and the wording that they share."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from wherry.api.objects import Object, dig, encode

from ...podspec.defaults import containers_in


class Violation(NamedTuple):
    reason: str
    detail: str

    def __str__(self) -> str:
        return f"{self.reason} ({self.detail})"


Violations = Iterator[Violation]


@dataclass(frozen=True)
class Subject:
    pod: Object
    version: int  # Of the standard: 25 for v1.25.

    @property
    def spec(self) -> Object:
        spec: Object = self.pod["spec"]
        return spec

    @property
    def is_exempt_as_windows(self) -> bool:
        return self.version >= 25 and dig(self.spec, "os.name") == "windows"

    def found(self, bad_values_of: Callable[[Object], Iterable[Any]]) -> dict[str, list[Any]]:
        """By container, of those that have any."""
        pairs = ((each["name"], list(bad_values_of(each))) for each in containers_in(self.spec))
        return {name: values for name, values in pairs if values}

    def lacking(self, path: str, is_good: Callable[[Any], object]) -> list[str]:
        """The containers where this field of the security context, or None, is not good."""
        at = f"securityContext.{path}"
        return [each["name"] for each in containers_in(self.spec) if not is_good(dig(each, at))]

    def setters(self, path: str, is_bad: Callable[[Any], object]) -> tuple[list[str], list[Any]]:
        """Who gives this field of a security context a bad value, in words, and those values."""

        def bad(holder: Object) -> list[Any]:
            value = dig(holder, f"securityContext.{path}")
            return [value] if value is not None and is_bad(value) else []

        of_pod, found = bad(self.spec), self.found(bad)
        who = ["pod"] * len(of_pod) + ([named("container", found)] if found else [])
        return who, of_pod + [values[0] for values in found.values()]


Check = Callable[[Subject], Violations]


def quoted(texts: Iterable[str]) -> str:
    return ", ".join(f'"{text}"' for text in texts)


def plural(noun: str, things: Collection[object]) -> str:
    return noun if len(things) == 1 else f"{noun}s"


def named(noun: str, names: Collection[str]) -> str:
    return f"{plural(noun, names)} {quoted(names)}"


def use(users: Collection[str]) -> str:
    return "uses" if len(users) == 1 else "use"


def distinct(found: dict[str, list[Any]]) -> list[str]:
    return sorted({str(value) for values in found.values() for value in values})


def assignment(key: str, value: str) -> str:
    return f"{key}={encode(value).decode()}"
