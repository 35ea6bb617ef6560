"""`wherry patch`. The server does the patching."""

import os
from typing import Annotated, Any

import typer

from wherry.api.errors import UnsupportedMediaType
from wherry.client import protocol
from wherry.client.manifests import parse, read_file
from wherry.failure import Failure

from .command import verb
from .connection import Connection
from .flags import choice
from .problems import Problems
from .targets import Selection, existing
from .writing import Writing

app = typer.Typer()

_STYLES: dict[str, protocol.PatchStyle] = {
    "strategic": "strategic",
    "merge": "merge",
    "json": "json",
}


@verb(app, "patch")
def patch(
    connection: Connection,
    selection: Selection,
    writing: Writing,
    text: Annotated[
        str, typer.Option("--patch", "-p", metavar="PATCH", help="In JSON or YAML.")
    ] = "",
    patch_file: Annotated[str, typer.Option(metavar="FILE", help="A file with the patch.")] = "",
    type_: Annotated[
        str, typer.Option("--type", metavar="TYPE", help="strategic, merge or json.")
    ] = "strategic",
    subresource: Annotated[str, typer.Option(metavar="NAME", help="Such as status.")] = "",
) -> None:
    """Change fields of an object.

    Examples:
      wherry patch deployment web -p '{"spec": {"minReadySeconds": 5}}'
      wherry patch configmap web --type=json -p '[{"op": "remove", "path": "/data/old"}]'
    """
    style, change = choice("--type", type_.lower(), _STYLES), _read(text, patch_file)
    if not writing.sends:
        raise Failure("only the server can work out a patch; use --dry-run=server")
    client = connection.client
    options: protocol.WriteOptions = {
        **writing.options("kubectl-patch"),
        "subresource": subresource,
    }
    with Problems() as problems:
        targets = existing(connection, selection, problems)
        if not targets and not problems:
            raise Failure("no objects passed to patch")
        for target in targets:
            with problems.noted():
                kind, before = target.kind, target.thing
                if subresource:
                    before = client.send(protocol.get(kind, target.key, subresource))
                try:
                    result = client.patch(kind, target.key, change, style, **options)
                except UnsupportedMediaType as error:
                    problem = f"{kind.resource} takes no {style} patch; use --type=merge"
                    raise Failure(problem) from error
                writing.report(target, result, "patched" + " (no change)" * (result == before))


def _read(text: str, path: str) -> Any:
    if bool(text) == bool(path):
        raise Failure("must specify exactly one of --patch and --patch-file")
    documents = parse(read_file(path) if path else os.fsencode(text), path or "--patch")
    if len(documents) != 1 or not isinstance(documents[0].value, dict | list):
        raise Failure("a patch must be one object, or with --type=json one list of steps")
    return documents[0].value
