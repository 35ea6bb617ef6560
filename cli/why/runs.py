"""One container of one pod, and what its status says of its latest runs."""

from dataclasses import dataclass
from functools import cached_property

from wherry.api.objects import Object, dig
from wherry.api.types import Container, Pod

from .findings import Evidence, Log, Ref
from .inquiry import Inquiry


@dataclass(frozen=True)
class Case:
    ask: Inquiry
    pod: Pod
    container: Container
    status: Object
    workload: Ref

    @property
    def name(self) -> str:
        return self.container["name"]

    @property
    def is_init(self) -> bool:
        return all(each["name"] != self.name for each in self.pod["spec"]["containers"])

    @property
    def title(self) -> str:
        return f'{"Init container" if self.is_init else "Container"} "{self.name}"'

    @cached_property
    def ended(self) -> Object:
        """The last run that has ended, if any."""
        found: Object = dig(self.status, "state.terminated")
        return found or dig(self.status, "lastState.terminated", {})

    @property
    def is_previous(self) -> bool:
        """Whether `ended` is what `logs --previous` shows."""
        return "terminated" not in self.status.get("state", {})

    @property
    def lifetime_seconds(self) -> float:
        began, ended = (self.ended.get(each) for each in ("startedAt", "finishedAt"))
        return self.ask.seconds_since(began or ended) - self.ask.seconds_since(ended)

    @property
    def running_seconds(self) -> float:
        return self.ask.seconds_since(dig(self.status, "state.running.startedAt"))

    def log(self, previous: bool = True) -> Evidence:
        which = Log(self.name, previous and self.is_previous)
        return Evidence("log", "", output_of=self.pod, log=which)
