"""`wherry status`."""

from collections.abc import Callable
from typing import Annotated

import typer

from wherry.api.objects import Json
from wherry.api.yaml_codec import dump

from .command import verb
from .flags import choice
from .json_text import json_text
from .lifecycle import Name
from .terminal import Columns, say

app = typer.Typer()

EXIT_CODES = {"healthy": 0, "degraded": 3, "down": 4}  # 1 and 2 are for errors and wrong usage.


@verb(app, "status")
def status(
    name: Name = None,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FORMAT", help="json or yaml.")
    ] = "",
) -> None:
    """Show each component, the leaders and etcd's health, and what to do about any fault.

    It also works when the API is down. It exits with 0 if all is well, with 3 if the API works
    but something else does not, and with 4 if the API is down.

    Examples:
      wherry status
      wherry status --name big -o json
    """
    from wherry.cluster.home import find_home
    from wherry.cluster.lifecycle import runner_for
    from wherry.cluster.status import status_of

    formats: dict[str, Callable[[Json], str]] = {
        "": as_text,
        "yaml": dump,
        "json": lambda value: json_text(value, indent=2) + "\n",
    }
    text_of = choice("--output", output, formats)
    found = status_of(runner_for(find_home(name)))
    say(text_of(found), end="")
    raise typer.Exit(EXIT_CODES[found["health"]])


def as_text(found: Json) -> str:
    states = {each["name"]: each["state"] for each in found["components"]}
    members = {each["name"]: each for each in found["etcd"]["members"]}
    rows = [["COMPONENT", "STATE", "NOTES"]]
    for name in {**members, **states}:
        notes = ["leader"] if name in found["leaders"].values() else []
        notes += _notes_on(members[name]) if name in members else []
        rows.append([name, states.get(name, "outside"), ", ".join(notes)])
    lines = [f"Cluster {found['name']!r} at {found['server']} is {found['health']}.", ""]
    lines += map(str.rstrip, Columns().layout(rows).splitlines())
    for problem in found["problems"]:
        lines += ["", f"Problem: {problem['what']}", f"  {problem['remedy']}"]
    return "\n".join(lines) + "\n"


def _notes_on(member: Json) -> list[str]:
    if not member["healthy"]:
        return ["not serving"]
    used, size = (member[key] / 2**20 for key in ("usedBytes", "sizeBytes"))
    health = "full" if member["full"] else "healthy"
    return [health, f"etcd {member['version']}", f"{used:.1f} of its {size:.1f} MiB in use"]
