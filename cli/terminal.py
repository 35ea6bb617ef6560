"""All that the verbs print goes through here, so no text from the cluster can steer a terminal."""

import re
import sys
from collections.abc import Sequence

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SPELT = {"\x1b": "^[", "\r": "\\r"}


def harmless(text: str) -> str:
    """With control characters spelt out, as JSON would. Line feeds and tabs stay."""
    return _CONTROL.sub(lambda found: _SPELT.get(found[0], f"\\u{ord(found[0]):04x}"), text)


def say(text: str, end: str = "\n") -> None:
    print(harmless(text), end=end, flush=True)


def say_exactly(text: str) -> None:
    """For values that scripts read: a pipe gets them unchanged, and only a terminal is guarded."""
    print(harmless(text) if sys.stdout.isatty() else text, end="", flush=True)


def complain(text: str) -> None:
    print(harmless(text), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    complain(f"Warning: {text}")


class Columns:
    """Lines up rows. Columns never narrow again, so the rows of a watch stay under their heads."""

    def __init__(self) -> None:
        self._widths: dict[int, int] = {}

    def layout(self, rows: Sequence[Sequence[str]]) -> str:
        cells = [[_one_line(cell) for cell in row] for row in rows]
        for row in cells:
            for index, cell in enumerate(row):
                self._widths[index] = max(self._widths.get(index, 6), len(cell) + 3)
        return "".join(
            "".join(cell.ljust(self._widths[index]) for index, cell in enumerate(row[:-1]))
            + f"{row[-1]}\n"
            for row in cells
        )


def _one_line(cell: str) -> str:
    first, *more = re.split("[\f\n\r]", cell, maxsplit=1)
    return harmless(first.replace("\t", " ")) + ("..." if more else "")
