"""`wherry version`."""

from collections.abc import Callable
from typing import Annotated

import typer

from wherry import KUBERNETES_VERSION
from wherry.api.objects import Json
from wherry.api.yaml_codec import dump
from wherry.client.protocol import Request

from .command import verb
from .connection import Connection
from .flags import choice
from .json_text import json_text
from .terminal import say

app = typer.Typer()


@verb(app, "version")
def version(
    connection: Connection,
    client: Annotated[bool, typer.Option("--client", help="Do not ask the server.")] = False,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FORMAT", help="yaml or json.")
    ] = "",
) -> None:
    """Print this command's version and the server's.

    Examples:
      wherry version
      wherry version --client -o json
    """
    formats: dict[str, Callable[[Json], str]] = {
        "": _lines,
        "yaml": dump,
        "json": lambda value: json_text(value, indent=2) + "\n",
    }
    text_of = choice("--output", output, formats)
    versions = {"clientVersion": {"gitVersion": KUBERNETES_VERSION}}
    try:
        if not client:
            versions["serverVersion"] = connection.client.send(Request("GET", "/version"))
    finally:  # Our own version is worth knowing even when no server answers.
        say(text_of(versions), end="")


def _lines(versions: Json) -> str:
    return "".join(
        f"{side.removesuffix('Version').title()} Version: {about['gitVersion']}\n"
        for side, about in versions.items()
    )
