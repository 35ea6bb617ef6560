"""Prometheus' text format, read a piece at a time and within limits. Pure.

The library's parser takes a whole body, at many times the cost, and a kubelet must stay quick
whatever a pod says. Labels stay text until a query looks into them.
"""

import re
from dataclasses import dataclass, field

MOST_BYTES, MOST_LINE_BYTES = 2 << 20, 16 << 10
MOST_SERIES, MOST_COMMENTS = 5000, 15_000

_NAME = r"[a-zA-Z_:][a-zA-Z0-9_:]{0,199}+"
_LABEL = r'[ \t]*+([a-zA-Z_][a-zA-Z0-9_]*+)[ \t]*+=[ \t]*+"((?:[^"\\]++|\\.)*+)"[ \t]*+'
_SAMPLE = re.compile(
    rf"(?P<name>{_NAME})(?:[ \t]*+\{{(?P<labels>(?:{_LABEL}(?:,|(?=\}})))*+)[ \t]*+\}}|(?=[ \t]))"
    r"[ \t]*+(?P<value>[-+.0-9a-zA-Z]++)(?:[ \t]++[-+.0-9eE]++)?(?:[ \t]++#.*)?"
)
_TYPE = re.compile(rf"#[ \t]++TYPE[ \t]++({_NAME})[ \t]++(counter|gauge|histogram|summary)")
_LINE = re.compile(r"\S[^\n]*+")


class ScrapeFailure(Exception):
    """Says why, in words for the pod's Event."""


@dataclass
class Exposition:
    values: dict[str, dict[str, float]] = field(default_factory=dict)  # By name, then by labels.
    types: dict[str, str] = field(default_factory=dict)


class Parser:
    def __init__(self) -> None:
        self._read = Exposition()
        self._rest = b""
        self._bytes = self._series = self._comments = self._lines = 0

    def feed(self, piece: bytes) -> None:
        self._bytes += len(piece)
        if self._bytes > MOST_BYTES:
            raise ScrapeFailure(f"the body is longer than the limit of {MOST_BYTES >> 20} MiB")
        whole, newline, self._rest = (self._rest + piece).rpartition(b"\n")
        self._take(whole + newline)
        if len(self._rest) > MOST_LINE_BYTES:
            raise _too_long(self._lines + 1)

    def finish(self) -> Exposition:
        self._take(self._rest)
        return self._read

    def _take(self, lines: bytes) -> None:
        text = lines.decode("utf-8" if self._lines else "utf-8-sig", "replace")
        for found in _LINE.finditer(text):
            too_long = len(found[0]) > MOST_LINE_BYTES
            if too_long or not self._understood(line := found[0].rstrip()):
                number = self._lines + text.count("\n", 0, found.start()) + 1
                if too_long:
                    raise _too_long(number)
                raise ScrapeFailure(f"line {number} is not in Prometheus' format: {line[:60]!r}")
        self._lines += text.count("\n")

    def _understood(self, line: str) -> bool:
        if line.startswith("#"):
            self._comments += 1
            if self._comments > MOST_COMMENTS:
                raise ScrapeFailure(f"there are more comments than the limit of {MOST_COMMENTS}")
            if typed := _TYPE.fullmatch(line):
                self._read.types[typed[1]] = typed[2]
            return True
        if not (sample := _SAMPLE.fullmatch(line)):
            return False
        try:
            value = float(sample["value"])
        except ValueError:
            return False
        self._series += 1
        if self._series > MOST_SERIES:
            raise ScrapeFailure(f"there are more series than the limit of {MOST_SERIES}")
        self._read.values.setdefault(sample["name"], {})[sample["labels"] or ""] = value
        return True


def parse(body: bytes) -> Exposition:
    parser = Parser()
    parser.feed(body)
    return parser.finish()


def labels_in(text: str) -> dict[str, str]:
    return {
        name: re.sub(r"\\(.)", lambda escape: "\n" if escape[1] == "n" else escape[1], value)
        for name, value in re.findall(_LABEL, text)
    }


def _too_long(number: int) -> ScrapeFailure:
    return ScrapeFailure(f"line {number} is longer than the limit of {MOST_LINE_BYTES >> 10} KiB")
