"""How `wherry status` prints what it has found."""

from collections.abc import Callable

from wherry.api.objects import Json
from wherry.api.yaml_codec import dump

from .flags import choice
from .json_text import json_text
from .terminal import Columns

EXIT_CODES = {"healthy": 0, "degraded": 3, "down": 4}  # 1 and 2 are for errors and wrong usage.


def format_named(output: str) -> Callable[[Json], str]:
    formats: dict[str, Callable[[Json], str]] = {
        "": as_text,
        "yaml": dump,
        "json": lambda value: json_text(value, indent=2) + "\n",
    }
    return choice("--output", output, formats)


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
