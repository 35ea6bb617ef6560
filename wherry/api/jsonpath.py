"""A path in Kubernetes' dialect of JSONPath: `.status.conditions[?(@.type=="Ready")].status`.

Libraries implement other dialects. A missing key gives nothing, not an error.
"""

import json
import operator
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from wherry.failure import Failure

Step = Callable[[Any], Iterator[Any]]
Tick = Callable[[], object]  # Called for each value that is visited. It may raise.

QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_NAME = r"(?:\\.|[^\\\s.,\[\]$@{}])*"
_STEP = re.compile(
    rf"\s*(?:[$@]|(?P<dots>\.\.?)(?P<name>{_NAME})"
    rf"""|\[\?\((?P<filter>(?:{QUOTED}|[^)"'])*)\)\]|\[(?P<index>(?:{QUOTED}|[^\]"'])*)\])"""
)
_COMPARISON = re.compile(r"([^!<>=]+)([!<>=]+)(.+)")
_OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Path:
    def __init__(self, text: str, tick: Tick = lambda: None) -> None:
        self._steps: list[Step] = []
        self._tick = tick
        text, position = text.strip(), 0
        while position < len(text):
            if not (found := _STEP.match(text, position)):
                raise Failure(f"error parsing jsonpath {text}: unexpected {text[position:]!r}")
            if found["dots"] == ".." and self._steps[-1:] == [_descendants]:
                raise Failure(f"error parsing jsonpath {text}: invalid multiple recursive descent")
            self._steps += _steps(found, tick)
            position = found.end()

    @classmethod
    def relaxed(cls, text: str) -> "Path":
        """As flags take it: the braces and the first dot may be left out."""
        bare = text[1:-1] if text.startswith("{") and text.endswith("}") else text
        return cls(bare if bare.startswith((".", "$", "[")) else f".{bare}")

    def find(self, value: Any) -> list[Any]:
        values = [value]
        for step in self._steps:
            found = []
            for each in values:
                self._tick()
                for result in step(each):
                    self._tick()
                    found.append(result)
            values = found
        return values


class BoundedPath:
    """For a path from someone else: `..a..a..a` would visit a value very many times."""

    def __init__(self, text: str, most_steps: int) -> None:
        self._most_steps = self._steps_left = most_steps
        self._path = Path(text, self._tick)

    def find(self, value: Any) -> list[Any]:
        self._steps_left = self._most_steps
        return self._path.find(value)

    def _tick(self) -> None:
        self._steps_left -= 1
        if self._steps_left < 0:
            raise Failure(f"the jsonpath takes more than {self._most_steps} steps")


def _steps(found: re.Match[str], tick: Tick) -> Iterator[Step]:
    if found["dots"] == "..":
        yield _descendants
    if found["name"]:
        yield _children if found["name"] == "*" else _field(re.sub(r"\\(.)", r"\1", found["name"]))
    elif found["filter"] is not None:
        yield _filter(found["filter"], tick)
    elif found["index"] is not None:
        union = [
            _index(each.strip()) for each in re.findall(rf"(?:{QUOTED}|[^,])+", found["index"])
        ]
        yield lambda value: (result for step in union for result in step(value))


def _field(name: str) -> Step:
    return lambda value: iter([value[name]] if isinstance(value, dict) and name in value else [])


def _children(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        yield from (value[key] for key in sorted(value))
    elif isinstance(value, list):
        yield from value


def _descendants(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        yield value
        for child in _children(value):
            yield from _descendants(child)


def _index(text: str) -> Step:
    if text == "*":
        return _children
    if re.fullmatch(QUOTED, text):
        # kubectl reads a quoted key as a path. We first try the whole key, dots and all.
        whole, name = _field(text[1:-1].replace("\\.", ".")), text[1:-1]
        return lambda value: iter(list(whole(value)) or _dotted(name, value))
    if re.fullmatch(r"-?[0-9]{1,18}", text):
        return partial(_item, int(text))
    if re.fullmatch(r"(-?[0-9]{1,18})?:(-?[0-9]{1,18})?(:([1-9][0-9]{0,17})?)?", text):
        part = slice(*(int(each) if each else None for each in text.split(":")))
        return lambda value: iter(value[part] if isinstance(value, list) else [])
    raise Failure(f"error parsing jsonpath: invalid array index {text}")


def _dotted(name: str, value: Any) -> list[Any]:
    return Path(f".{name}").find(value) if re.fullmatch(r"\w+(\.\w+)+", name) else []


class OutOfBounds(Failure):
    """An index past the end of a list. To one who waits, the item is just not there yet."""


def _item(index: int, value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        if not -len(value) <= index < len(value):
            raise OutOfBounds(f"array index out of bounds: index {index}, length {len(value)}")
        yield value[index]


def _filter(text: str, tick: Tick) -> Step:
    if not (parts := _COMPARISON.fullmatch(text)):
        present = Path(text, tick)
        return lambda value: (each for each in _children(value) if present.find(each))
    if not (compare := _OPERATORS.get(parts[2])):
        raise Failure(f"error parsing jsonpath: unrecognized filter operator {parts[2]}")
    left, right = _operand(parts[1].strip(), tick), _operand(parts[3].strip(), tick)

    def holds(item: Any) -> bool:
        try:
            return any(compare(one, other) for one in left(item) for other in right(item))
        except TypeError as error:
            raise Failure(f"incompatible types for comparison in {text}") from error

    return lambda value: filter(holds, _children(value))


def _operand(text: str, tick: Tick) -> Callable[[Any], list[Any]]:
    if re.fullmatch(QUOTED, text):
        constant = unquoted(text)
    elif re.fullmatch(r"true|false|-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?", text):
        constant = json.loads(text)
    else:
        return Path(text, tick).find
    return lambda _: [constant]


def unquoted(text: str) -> str:
    try:
        return text[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape")
    except UnicodeDecodeError as error:
        raise Failure(f"error parsing jsonpath: cannot unquote {text}") from error
