"""What all descriptions are made of: lines whose tabs mark the cells to line up."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, Unpack

from wherry.api import times
from wherry.api.errors import Forbidden, NotFound
from wherry.api.kinds import Kind
from wherry.api.objects import Object, annotations_of, controller_of, dig, labels_of, name_of
from wherry.client.blocking import BlockingClient
from wherry.client.protocol import Filter, T

from .json_text import plain_text
from .last_applied import LAST_APPLIED
from .terminal import harmless

Lines = Iterator[str]

_ANNOTATION_WIDTH = 140


def aligned(lines: Iterable[str]) -> str:
    """A column is as wide as its widest cell in a run of lines that all have that column."""
    rows = [row.split("\t") for line in lines for row in harmless(line).split("\n")]
    for column in range(max(map(len, rows), default=0) - 1):
        for has_column, run in groupby(rows, lambda row: len(row) > column + 1):  # noqa: B023
            block = list(run) if has_column else []
            width = max((len(row[column]) for row in block), default=0) + 2
            for row in block:
                row[column] = row[column].ljust(width)
    return "".join("".join(row) + "\n" for row in rows)


def related(client: BlockingClient, kind: Kind[T], **where: Unpack[Filter]) -> list[T]:
    """Nothing, if the server lacks the kind or the user may not list it."""
    try:
        return client.list(kind, **where).items
    except (Forbidden, NotFound):
        return []


def indented(lines: Iterable[str], spaces: int = 2) -> Lines:
    return (" " * spaces + line for line in lines)


def section(title: str, lines: Iterable[str], empty: str | None = None) -> Lines:
    """With no lines, it is left out, or else `empty` stands in for them."""
    if body := list(indented(lines)):
        yield from (f"{title}:", *body)
    elif empty is not None:
        yield f"{title}:\t{empty}"


def table(header: str, rows: Iterable[Sequence[str]], rule: str = "") -> Lines:
    return indented([header, rule or re.sub(r"[^\t]", "-", header), *map("\t".join, rows)])


def fields(thing: Object, titles: dict[str, str], *, always: bool = False) -> Lines:
    """A line for each dotted path that has a value, or `always`."""
    for title, path in titles.items():
        if (value := dig(thing, path, "")) != "" or always:
            yield f"{title}:\t{plain_text(value)}"


def pairs(values: Object) -> Lines:
    return (f"{key}:\t{value}" for key, value in sorted(values.items()))


def stacked(title: str, values: Iterable[str]) -> Lines:
    first, *rest = list(values) or ["<none>"]
    yield f"{title}:\t{first}"
    yield from (f"\t{each}" for each in rest)


def assignments(title: str, values: Object) -> Lines:
    return stacked(title, (f"{key}={value}" for key, value in sorted(values.items())))


def names(thing: Object) -> Lines:
    yield f"Name:\t{name_of(thing)}"
    yield from fields(thing, {"Namespace": "metadata.namespace"})


def labels_and_annotations(thing: Object) -> Lines:
    yield from assignments("Labels", labels_of(thing))
    yield from annotations(thing)


def annotations(thing: Object) -> Lines:
    """Without the last-applied one, which would also give away a Secret's values."""
    lines, room = [], _ANNOTATION_WIDTH - 2
    for key, value in sorted(annotations_of(thing).items()):
        value = value.removesuffix("\n")
        if key == LAST_APPLIED:
            continue
        if len(key) + len(value) <= room and "\n" not in value:
            lines.append(f"{key}: {value}")
        else:
            lines.append(f"{key}:")
            lines += [f"  {each[:room]}" + "..." * (len(each) > room) for each in value.split("\n")]
    return stacked("Annotations", lines)


def controller(thing: Object) -> Lines:
    if owner := controller_of(thing):
        yield f"Controlled By:\t{owner['kind']}/{owner['name']}"


def date(timestamp: Any) -> str:
    """In the user's time zone."""
    if not timestamp:
        return "Mon, 01 Jan 0001 00:00:00 +0000"
    return times.parse_time(timestamp).astimezone().strftime("%a, %d %b %Y %H:%M:%S %z")
