"""What the verbs that change objects share: dry runs, the manager's name, and the report."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import typer

from wherry.api.objects import Object
from wherry.client.protocol import WriteOptions

from .flags import DryRun, Output, choice
from .output import Printer, listed, printer
from .targets import Target
from .terminal import say

_SUFFIXES = {"none": "", "client": " (dry run)", "server": " (server dry run)"}
_VALIDATIONS: dict[str, Literal["Strict", "Warn", "Ignore"]] = {
    "strict": "Strict",
    "true": "Strict",
    "warn": "Warn",
    "ignore": "Ignore",
    "false": "Ignore",
}


@dataclass(frozen=True)
class Writing:
    dry_run: DryRun = "none"
    output: Output = ""
    manager: Annotated[
        str, typer.Option("--field-manager", metavar="NAME", help="Who owns the fields written.")
    ] = ""

    def __post_init__(self) -> None:
        """A misspelt flag must stop the command before it has changed anything."""
        choice("--dry-run", self.dry_run, _SUFFIXES)
        _ = self._printer

    @cached_property
    def _printer(self) -> Printer | None:
        return printer(self.output) if self.output else None

    @property
    def sends(self) -> bool:
        return self.dry_run != "client"

    @property
    def suffix(self) -> str:
        return _SUFFIXES[self.dry_run]

    def options(self, manager: str, validate: str | None = None) -> WriteOptions:
        """`manager` is kubectl's for the verb, so that the two commands never conflict."""
        options = WriteOptions(dry_run=self.dry_run == "server", manager=self.manager or manager)
        if validate is not None:
            options["validation"] = choice("--validate", validate.lower(), _VALIDATIONS)
        return options

    def report(self, target: Target, result: Object, outcome: str) -> None:
        if self._printer:
            self._printer(result)
        else:
            say(f"{Target(target.kind, dict(result))} {outcome}{self.suffix}")

    def report_together(self, results: list[Object]) -> None:
        if self._printer and results:
            self._printer(results[0] if len(results) == 1 else listed(results))
