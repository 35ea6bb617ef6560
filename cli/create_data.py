"""The keys and values of a ConfigMap or Secret that is made from flags."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from wherry.client.manifests import files_in, read_file
from wherry.failure import Failure

Entries = Iterator[tuple[str, bytes]]


@dataclass(frozen=True)
class Sources:
    from_literal: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="One entry.")
    ] = None
    from_file: Annotated[
        list[str] | None, typer.Option(metavar="[KEY=]PATH", help="A file, or those of a folder.")
    ] = None
    from_env_file: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="A file of KEY=VALUE lines.")
    ] = None

    def entries(self) -> dict[str, bytes]:
        entries: dict[str, bytes] = {}
        for key, value in self._all():
            if not re.fullmatch(r"[-._a-zA-Z0-9]{1,253}", key):
                raise Failure(
                    f'"{key}" is not a valid key name: it must consist of alphanumeric '
                    "characters, '-', '_' or '.'"
                )
            if key in entries:
                raise Failure(f'cannot add key "{key}", another key by that name already exists')
            entries[key] = value
        return entries

    def _all(self) -> Entries:
        for source in self.from_file or ():
            yield from _files(source)
        for literal in self.from_literal or ():
            key, equals, value = literal.partition("=")
            if not key or not equals:
                raise Failure(f"invalid literal source {literal}, expected key=value")
            yield key, os.fsencode(value)
        for path in self.from_env_file or ():
            yield from _variables(path)


def _files(source: str) -> Entries:
    key, _, name = source.rpartition("=")
    if not name:
        raise Failure(f"file path for key name {key} missing")
    if not (path := Path(name)).is_dir():
        yield key or path.name, read_file(path)
    elif key:
        raise Failure("cannot give a key name for a directory path")
    else:
        plain = (each for each in files_in(path) if each.is_file() and not each.is_symlink())
        yield from ((each.name, read_file(each)) for each in plain)


def _variables(path: str) -> Entries:
    """A name with no `=` takes its value from our own environment."""
    try:
        text = read_file(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Failure(f"the env file {path} is not UTF-8; save it as UTF-8") from error
    for line in re.split(r"\r?\n", text):
        if (line := line.lstrip()) and not line.startswith("#"):
            key, equals, value = line.partition("=")
            yield key, os.fsencode(value if equals else os.environ.get(key, ""))
