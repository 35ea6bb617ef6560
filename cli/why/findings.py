"""What `why` answers with. All text here is plain: whoever shows it must keep it from acting."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from wherry.api.objects import Json, Object, name_of, namespace_of
from wherry.api.types import Pod


class Level(StrEnum):
    """Worst first."""

    BROKEN = "broken"  # It stays so until someone acts.
    UNKNOWN = "unknown"  # The trail leads to something that the caller may not read.
    WAITING = "waiting"  # It is under way, and nothing is known to be in its way.
    HEALTHY = "healthy"  # As a finding: worth knowing, but no fault.

    @property
    def rank(self) -> int:
        return Level._member_names_.index(self.name)


class Ref(NamedTuple):
    kind: str
    namespace: str
    name: str
    missing: bool = False

    def __str__(self) -> str:
        return f"{self.kind.lower()}/{self.name}"


def ref(thing: Object) -> Ref:
    return Ref(thing["kind"], namespace_of(thing), name_of(thing))


Path = tuple[Ref, ...]


class Log(NamedTuple):
    container: str
    previous: bool


class Evidence(NamedTuple):
    """The last three fields are orders to `redaction`, which carries them out."""

    source: str  # Who says so.
    text: str
    foreign: bool = False  # Not a component's wording, so it might hold a Secret's value.
    output_of: Pod | None = None  # It was written by a program that had this pod's Secrets.
    log: Log | None = None  # The text is yet to be read: only one log of many alike ever is.


class Fix(NamedTuple):
    text: str
    command: str = ""  # Quoted for a shell. Words in capitals are for the user to fill in.


@dataclass(frozen=True)
class Finding:
    cause: str  # A name for programs, such as `missing-configmap`.
    summary: str  # Names no single pod, so that it is the same for all that share the cause.
    evidence: tuple[Evidence, ...] = ()
    fixes: tuple[Fix, ...] = ()
    level: Level = Level.BROKEN
    paths: tuple[Path, ...] = ((),)  # Each from an object that was asked about down to the cause.
    scope: Ref | None = None  # Equal summaries are one cause only within it: what a fix changes.

    def under(self, *steps: Ref) -> "Finding":
        paths = tuple([steps + path for path in self.paths])
        return Finding(
            self.cause, self.summary, self.evidence, self.fixes, self.level, paths, self.scope
        )

    def adding(self, *more: Evidence | Fix) -> "Finding":
        evidence = tuple(each for each in more if isinstance(each, Evidence))
        fixes = tuple(each for each in more if isinstance(each, Fix))
        return replace(self, evidence=self.evidence + evidence, fixes=self.fixes + fixes)

    def as_note(self) -> "Finding":
        return replace(self, level=Level.HEALTHY)


def finding(
    cause: str,
    summary: str,
    *parts: Evidence | Fix | None,
    level: Level = Level.BROKEN,
    scope: Ref | None = None,
    at: Ref | None = None,
) -> Finding:
    """`at` is where the cause lies, if that is beyond the object at hand. None is left out."""
    evidence = tuple([p for p in parts if isinstance(p, Evidence) and (p.text or p.log)])
    fixes = tuple([part for part in parts if isinstance(part, Fix)])
    return Finding(cause, summary, evidence, fixes, level, ((at,) if at else (),), scope or at)


@dataclass(frozen=True)
class Report:
    subject: Ref
    headline: str  # How the subject stands, such as `2 of 3 pods are available`.
    findings: list[Finding] = field(default_factory=list)  # One for each cause, worst first.
    hidden: list[str] = field(default_factory=list)  # What was looked for, and could not be read.

    @property
    def level(self) -> Level:
        return self.findings[0].level if self.findings else Level.HEALTHY

    def as_json(self) -> Json:
        return {
            "subject": self.subject._asdict(),
            "level": self.level.value,
            "headline": self.headline,
            "findings": [
                {
                    "cause": each.cause,
                    "level": each.level.value,
                    "summary": each.summary,
                    "paths": [[step._asdict() for step in path] for path in each.paths],
                    "evidence": [{"source": e.source, "text": e.text} for e in each.evidence],
                    "fixes": [fix._asdict() for fix in each.fixes],
                }
                for each in self.findings
            ],
            "hidden": self.hidden,
        }
