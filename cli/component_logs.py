"""`wherry logs --component` and `--export`: logs that come from the cluster's host, not its API."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from wherry.failure import Failure

from .terminal import complain, say


@dataclass(frozen=True)
class OfCluster:
    component: Annotated[
        str, typer.Option(metavar="NAME", help="In place of a pod: etcd, apiserver, node-1, ...")
    ] = ""
    export: Annotated[
        str, typer.Option(metavar="FOLDER", help="Save every component's and pod's log there.")
    ] = ""
    name: Annotated[
        str, typer.Option(metavar="CLUSTER", help="For --component and --export: which cluster.")
    ] = ""

    def show(self, follow: bool, tail: int | None) -> None:
        from wherry.cluster import logs
        from wherry.cluster.home import find_home
        from wherry.cluster.lifecycle import runner_for

        if bool(self.component) == bool(self.export):
            raise Failure("give either --component or --export. --name is only for those two.")
        if self.export and (follow or tail is not None):
            raise Failure("--export saves whole logs, and takes neither --follow nor --tail")
        runner = runner_for(find_home(self.name or None))
        if self.export:
            logs.export(runner, Path(self.export), complain)
            return say(f"The logs of the cluster {runner.settings.name!r} are in {self.export}")
        component = logs.component_named(runner, self.component)
        lines = None if tail is None or tail < 0 else tail
        if not follow:
            return say(runner.log(component, lines), end="")
        for piece in logs.follow(runner, component, lines):
            sys.stdout.buffer.write(piece)
            sys.stdout.buffer.flush()
        return None
