"""Writers that will never be done: one that loops, and two that fight over a field."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import median
from typing import Any, Literal

from wherry.api.history import Step, Writer

from .wording import label, shown, who

FIGHT_ROUNDS = 3  # Times that one of two writers puts back its own value.
LOOP_WRITES, LOOP_PAUSE_SECONDS = 8, 2  # A timer that refreshes a status is slower than this.
REBIRTHS = 4
WINDOW_SECONDS = 300


@dataclass(frozen=True)
class Trouble:
    type: Literal["fight", "loop"]
    subject: str  # Such as `deployment/web`.
    text: str
    remedy: str


def troubles(steps: Sequence[Step]) -> list[Trouble]:
    """At most one of each type for an object."""
    writes = [each for each in steps if each.verb in ("created", "updated", "deleted")]
    writes = [each for each in writes if each.time > writes[-1].time - WINDOW_SECONDS]
    stories = defaultdict(list)
    for step in writes:
        stories[step.kind, step.namespace, step.name].append(step)
    found = [*_echoes(writes)]
    for story in stories.values():
        found += [*_fights(story), *_rebirths(story)]
    return list({(each.type, each.subject): each for each in reversed(found)}.values())[::-1]


def _fights(story: Sequence[Step]) -> Iterator[Trouble]:
    settings: dict[str, list[tuple[Writer, Any]]] = defaultdict(list)
    for step in story:
        for change in step.changes if step.verb == "updated" else ():
            settings[change.path].append((step.writer, "a value" if change.hidden else change.new))
    for path, sequence in settings.items():
        turns = [list(turn)[-1] for _, turn in groupby(sequence, key=lambda each: each[0])]
        undone = [
            (a, b) for a, b, again in zip(turns, turns[1:], turns[2:], strict=False) if again == a
        ]
        if len(undone) >= FIGHT_ROUNDS:
            (one, ours), (other, theirs) = undone[0]
            yield Trouble(
                "fight",
                label(story[0]),
                f"{who(one)} and {who(other)} fight over {path} of {label(story[0])}: one sets "
                f"{shown(ours)}, the other {shown(theirs)}, {len(sequence)} times so far.",
                "Let only one of them manage that field: take it out of the other's manifest.",
            )


def _echoes(writes: Sequence[Step]) -> Iterator[Trouble]:
    """A writer that keeps changing the same fields though nobody else has written meanwhile."""
    for writer, run in groupby(writes, key=lambda step: step.writer):
        alike = defaultdict(list)
        for step in run:
            if step.verb == "updated":
                alike[step.uid, frozenset(each.path for each in step.changes)].append(step)
        for (_, paths), repeats in alike.items():
            pauses = [b.time - a.time for a, b in pairwise(repeats)]
            if len(repeats) >= LOOP_WRITES and median(pauses) < LOOP_PAUSE_SECONDS:
                fields = ", ".join(sorted(paths)[:3]) or "the field owners"
                yield Trouble(
                    "loop",
                    label(repeats[0]),
                    f"{who(writer)} seems to loop: it changed {fields} of "
                    f"{label(repeats[0])} {len(repeats)} times in {sum(pauses):.1f}s, and nobody "
                    "else wrote meanwhile.",
                    "Each write wakes the writer again. It should write only when something that "
                    "matters has changed, and so no clock time or counter.",
                )


def _rebirths(story: Sequence[Step]) -> Iterator[Trouble]:
    births = [each for each in story if each.verb == "created"]
    deaths = [each for each in story if each.verb == "deleted"]
    if len(births) >= REBIRTHS and deaths:
        # A kubelet removes a pod for good, but only because another has asked for that.
        enders = [each for each in story if "metadata.deletionTimestamp" in _paths(each)] or deaths
        maker, ender, subject = who(births[-1].writer), who(enders[-1].writer), label(story[0])
        yield Trouble(
            "loop" if maker == ender else "fight",
            subject,
            f"{subject} was created {len(births)} times in {births[-1].time - births[0].time:.1f}s"
            f": {maker} makes it, and {'then' if maker == ender else ender} deletes it.",
            "Find out what is wrong with it in the eyes of whoever deletes it.",
        )


def _paths(step: Step) -> list[str]:
    return [each.path for each in step.changes]
