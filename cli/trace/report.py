"""Prints the answers of one trace as they come, each trouble and each gap once."""

from collections import deque
from dataclasses import asdict
from typing import Literal

import msgspec

from wherry.api.history import Answer, Step
from wherry.api.objects import encode

from ..terminal import complain, say
from .timeline import Timeline
from .troubles import troubles
from .wording import what, who

Style = Literal["plain", "wide", "json"]
MOST_REMEMBERED_STEPS, MOST_NAMED = 2000, 4


class Report:
    def __init__(self, style: Style = "plain", events: bool = False) -> None:
        """Events that are warnings are always shown. The others only repeat the writes."""
        self._style, self._events = style, events
        self._timeline = Timeline(wide=style == "wide")
        self._recent = deque[Step](maxlen=MOST_REMEMBERED_STEPS)
        self._told = set[object]()

    def add(self, answer: Answer) -> None:
        steps = [
            each for each in answer.steps if each.verb != "noted" or each.warning or self._events
        ]
        self._recent += steps
        found = troubles(self._recent) if steps else []
        found = [each for each in found if self._is_news((each.type, each.subject))]
        if self._style == "json":
            if steps or not self._told:
                self._told.add("anything")
                told = [
                    msgspec.to_builtins(s) | {"who": who(s.writer), "what": what(s)} for s in steps
                ]
                gaps = {"whole": not answer.whole_after, "hidden": answer.hidden}
                say(encode({"steps": told, "troubles": list(map(asdict, found)), **gaps}).decode())
            return
        if answer.hidden and self._is_news("hidden"):
            complain(f"Left out, because you may not list them: {_some(answer.hidden)}.")
        if answer.whole_after and self._is_news(answer.whole_after):
            lost = "Some steps are" if len(self._recent) > len(steps) else "The beginning is"
            complain(f"{lost} gone: the history is bounded, and starts anew with the API server.")
        for line in self._timeline.lines(steps):
            say(line)
        for each in found:
            say(f"\n! {each.text}\n  {each.remedy}\n")

    def _is_news(self, topic: object) -> bool:
        is_news = topic not in self._told
        self._told.add(topic)
        return is_news


def _some(names: list[str]) -> str:
    """Those that are most often somebody's children come first."""
    first = sorted(names, key=lambda name: name not in ("pods", "replicasets.apps", "events"))
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(first[:MOST_NAMED]) + more
