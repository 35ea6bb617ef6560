r"""kubectl's JSONPath templates: `{range .items[*]}{.metadata.name}{"\n"}{end}`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from wherry.api.jsonpath import QUOTED, OutOfBounds, Path, unquoted
from wherry.failure import Failure

from .json_text import plain_text

__all__ = ["OutOfBounds", "Path", "Template"]

_ACTION = re.compile(rf"""\{{((?:{QUOTED}|[^}}"'])*)\}}""", re.DOTALL)


@dataclass(frozen=True)
class _Range:
    over: Path
    body: list["str | Path | _Range"]


class Template:
    def __init__(self, text: str) -> None:
        self._parts: list[str | Path | _Range] = []
        bodies = [self._parts]
        for index, piece in enumerate(_ACTION.split(text)):
            action = piece.strip()
            if index % 2 == 0:
                if "{" in piece:
                    raise Failure(f"error parsing jsonpath {text}, unclosed action")
                bodies[-1].append(piece)
            elif action == "end":
                if len(bodies) == 1:
                    raise Failure(f"error parsing jsonpath {text}, not in range, nothing to end")
                bodies.pop()
            elif action.startswith("range"):
                bodies[-1].append(loop := _Range(Path(action.removeprefix("range")), []))
                bodies.append(loop.body)
            else:
                bodies[-1].append(unquoted(action) if action[:1] in "\"'" else Path(action))

    def render(self, value: Any) -> str:
        return "".join(
            each if isinstance(each, str) else " ".join(map(plain_text, each))
            for each in _results(self._parts, value)
        )

    def values(self, value: Any) -> list[Any]:
        return [v for each in _results(self._parts, value) if isinstance(each, list) for v in each]


def _results(parts: list[str | Path | _Range], value: Any) -> Iterator[str | list[Any]]:
    for part in parts:
        if isinstance(part, _Range):
            for each in part.over.find(value):
                yield from _results(part.body, each)
        else:
            yield part if isinstance(part, str) else part.find(value)
