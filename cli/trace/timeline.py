"""Lays out a trace's steps as lines: when, who, which object, and what changed."""

from collections.abc import Iterator, Sequence
from datetime import datetime, tzinfo

from wherry.api.history import Step

from .wording import field, label, what, who

# Room for the usual names from the start, since a line that is printed cannot move.
_WHO_WIDTH, _CHILD_WIDTH, _MOST_WIDTH = 22, 26, 50
_WIDE_CHARACTERS = 200


class Timeline:
    """Remembers what it has laid out, so that a followed trace goes on where it stopped."""

    def __init__(self, wide: bool = False, zone: tzinfo | None = None) -> None:
        self._wide, self._zone = wide, zone
        self._depths: dict[str, int] = {}
        self._began_at: float | None = None
        self._who_width, self._object_width = _WHO_WIDTH, 0

    def lines(self, steps: Sequence[Step]) -> Iterator[str]:
        self._learn(steps)
        if steps and self._began_at is None:
            self._began_at = next((each for each in steps if each.verb != "found"), steps[0]).time
            yield self._row("TIME", "AFTER", "WHO", "OBJECT", "WHAT")
        for step in steps:
            clock = datetime.fromtimestamp(step.time, self._zone).strftime("%H:%M:%S")
            after = "" if step.verb == "found" else _elapsed(step.time - (self._began_at or 0))
            yield self._row(clock, after, who(step.writer), self._object(step), what(step))
            if self._wide and step.verb == "updated":
                yield from (f"{'':19}{field(each, _WIDE_CHARACTERS)}" for each in step.changes)

    def _learn(self, steps: Sequence[Step]) -> None:
        owners = {each.uid: each.owner for each in steps if each.verb != "noted"}
        for uid in owners:
            chain = [uid]
            while (owner := owners.get(chain[-1])) and owner not in (*chain, *self._depths):
                chain.append(owner)
            above = self._depths.get(owner or "", -1)
            for depth, each in enumerate(reversed(chain), above + 1):
                self._depths.setdefault(each, depth)
        for step in steps:
            room = 0 if step.owner or step.kind == "Pod" else len(step.name) + _CHILD_WIDTH
            self._object_width = max(self._object_width, len(self._object(step)), room)
            self._who_width = max(self._who_width, len(who(step.writer)))

    def _object(self, step: Step) -> str:
        return "  " * self._depths.get(step.uid, 0) + label(step)

    def _row(self, clock: str, after: str, writer: str, subject: str, change: str) -> str:
        widths = (min(each, _MOST_WIDTH) for each in (self._who_width, self._object_width))
        cells = (text.ljust(width) for text, width in zip((writer, subject), widths, strict=True))
        return " ".join(f"{clock:8} {after:>8}  {'  '.join(cells)}  {change}".splitlines())


def _elapsed(seconds: float) -> str:
    if seconds < 100:
        return f"+{max(0, seconds):.3f}s"
    return f"+{seconds // 60:.0f}m{int(seconds % 60):02}s"
