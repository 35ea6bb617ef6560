"""A report as a person reads it. Pure.

All text from the cluster is made harmless before any colour is added, and none of its lines
begins at the margin, so a log cannot pass for a finding.
"""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..terminal import harmless
from .findings import Finding, Level, Path, Ref, Report
from .words import count, listed

MOST_PATHS = 6
_MARKS = {Level.BROKEN: "✗", Level.UNKNOWN: "?", Level.WAITING: "…", Level.HEALTHY: "✓"}
_COLOURS = {Level.BROKEN: "31", Level.UNKNOWN: "35", Level.WAITING: "33", Level.HEALTHY: "32"}
_BOLD, _DIM, _CYAN = "1", "2", "36"
_MARGIN = " " * 14


@dataclass(frozen=True)
class Page:
    width: int = 0  # 0 breaks no line, which suits `grep`.
    colour: bool = False

    def render(self, report: Report) -> str:
        mark = self._paint(_MARKS[report.level], _COLOURS[report.level])
        lines = [f"{mark} {self._paint(_flat(f'{report.subject} {report.headline}'), _BOLD)}"]
        if problems := sum(each.level is Level.BROKEN for each in report.findings):
            lines[0] += self._paint(f" ({count(problems, 'problem')})", _DIM)
        for each in report.findings:
            lines += ["", *self._finding(each, report.subject)]
        told = " ".join(each.summary for each in report.findings)
        hidden = [each for each in report.hidden if each not in told]
        if hidden and report.level is not Level.HEALTHY:
            text = f"There may be more to it: {listed(hidden)}."
            lines += ["", *(f"  {self._paint(line, _DIM)}" for line in self._wrap(text, 2))]
        return "\n".join(lines)

    def _finding(self, finding: Finding, subject: Ref) -> Iterator[str]:
        mark = "•" if finding.level is Level.HEALTHY else _MARKS[finding.level]
        first, *rest = (self._paint(line, _BOLD) for line in self._wrap(finding.summary, 4))
        yield f"  {self._paint(mark, _COLOURS[finding.level])} {first}"
        yield from (f"    {line}" for line in rest)
        beyond = [each for each in finding.paths if each != (subject,)]
        paths = [line for each in _paths(beyond) for line in self._wrap(each, 14, "  ")]
        sections = {"Where": paths, "Evidence": self._evidence(finding), "Fix": self._fix(finding)}
        for title, lines in sections.items():
            for number, line in enumerate(lines):
                yield (_MARGIN if number else f"    {self._paint(title.ljust(10), _DIM)}") + line

    def _evidence(self, finding: Finding) -> Iterator[str]:
        for source, text, *_ in finding.evidence:
            if source != "log" and "\n" not in text:
                yield from self._wrap(f"{source}: {text}", 14, "  ")
                continue
            yield f"{_flat(source)}:"
            for line in text.split("\n"):
                for piece in self._wrap(line, 16, "  "):
                    yield f"{self._paint('│', _DIM)} {piece}"

    def _fix(self, finding: Finding) -> Iterator[str]:
        for text, command in finding.fixes:
            yield from self._wrap(text, 14)
            if command:  # Never broken, so that it can be copied.
                yield f"  {self._paint(_flat(command), _CYAN)}"

    def _wrap(self, text: str, margin: int, hang: str = "") -> list[str]:
        if not self.width:
            return [_flat(text)]
        room = max(self.width - margin, 30)
        wrapper = textwrap.TextWrapper(
            room, subsequent_indent=hang, break_long_words=False, break_on_hyphens=False
        )
        return wrapper.wrap(_flat(text)) or [""]

    def _paint(self, text: str, code: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self.colour else text


def _flat(text: str) -> str:
    return harmless(text).replace("\n", "\\n")


def _paths(paths: Sequence[Path]) -> list[str]:
    """Those that differ only in their pods are one line."""
    alike: dict[tuple[Ref | None, ...], list[Path]] = {}
    for path in filter(None, paths):
        alike.setdefault(tuple(None if s.kind == "Pod" else s for s in path), []).append(path)
    lines = [" → ".join(map(_step, zip(*each, strict=True))) for each in alike.values()]
    if len(lines) > MOST_PATHS:
        lines[MOST_PATHS - 1 :] = [f"and {len(lines) - MOST_PATHS + 1} more"]
    return lines


def _step(refs: Sequence[Ref]) -> str:
    first, *others = dict.fromkeys(refs)
    return f"{first}{' (missing)' * first.missing}" + (f" and {len(others)} more" if others else "")
