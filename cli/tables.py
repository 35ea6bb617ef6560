"""The server's Tables as rows of text, and the order that `--sort-by` gives."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from wherry.api import times
from wherry.api.objects import Json, Object, labels_of, name_of, namespace_of
from wherry.failure import Failure

from .flags import NoHeaders
from .json_text import plain_text

ACCEPT = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json"


@dataclass(frozen=True)
class Layout:
    no_headers: NoHeaders = False
    show_labels: Annotated[
        bool, typer.Option("--show-labels", help="Add a column with all labels.")
    ] = False
    label_columns: Annotated[
        list[str] | None,
        typer.Option("--label-columns", "-L", metavar="KEY", help="Add a column for this label."),
    ] = None
    show_kind: Annotated[
        bool, typer.Option("--show-kind", help="Put the kind before each name.")
    ] = False


def as_table(reply: Json) -> Json:
    """A server may answer with the objects themselves. Then we show names and ages."""
    if reply.get("kind") == "Table":
        return {**reply, "rows": reply.get("rows") or []}
    rows = [
        {
            "cells": [name_of(e), times.age(e["metadata"].get("creationTimestamp"), times.now())],
            "object": e,
        }
        for e in reply.get("items", [reply]) or []
    ]
    columns = [{"name": "Name", "format": "name"}, {"name": "Age"}]
    return {"metadata": reply["metadata"], "columnDefinitions": columns, "rows": rows}


def text_rows(
    table: Json, layout: Layout, *, wide: bool, prefix: str, namespaces: bool
) -> list[list[str]]:
    """The header, then the rows. `prefix` goes before each name."""
    columns = table["columnDefinitions"]
    shown = [index for index, each in enumerate(columns) if wide or not each.get("priority")]
    named = next((i for i, each in enumerate(columns) if each.get("format") == "name"), None)
    keys = [key for given in layout.label_columns or () for key in given.split(",")]
    header = ["NAMESPACE"] * namespaces + [columns[index]["name"].upper() for index in shown]
    header += [key.rpartition("/")[2].upper() for key in keys] + ["LABELS"] * layout.show_labels
    rows = [header]
    for row in table["rows"]:
        thing, cells = row.get("object") or {"metadata": {}}, dict(enumerate(row["cells"]))
        labels = labels_of(thing)
        rows.append(
            [namespace_of(thing)] * namespaces
            + [(prefix if index == named else "") + _cell(cells.get(index)) for index in shown]
            + [labels.get(key, "") for key in keys]
            + [label_list(labels)] * layout.show_labels
        )
    return rows


def label_list(labels: Object) -> str:
    return ",".join(f"{key}={value}" for key, value in sorted(labels.items())) or "<none>"


def custom_columns(specification: str) -> tuple[list[str], Callable[[Object], list[str]]]:
    """For `NAME:.metadata.name,NODE:.spec.nodeName`, the header and what makes an object's row."""
    from .jsonpath import OutOfBounds, Path

    columns = [each.partition(":") for each in specification.split(",")]
    if not all(colon for _, colon, _ in columns):
        raise Failure(
            f"unexpected custom-columns spec: {specification}, expected <header>:<json-path-expr>"
        )
    paths = [Path.relaxed(path) for _, _, path in columns]

    def cell(path: Path, thing: Object) -> str:
        with suppress(OutOfBounds):
            return ",".join(map(_cell, path.find(thing))) or "<none>"
        return "<none>"

    return [name for name, _, _ in columns], lambda thing: [cell(path, thing) for path in paths]


def sorted_by(
    field: str, items: Sequence[Any], object_of: Callable[[Any], Object] = lambda each: each
) -> list[Any]:
    """Those that lack the field come first. Quantities go by their value."""
    from wherry.api.quantity import parse_quantity

    from .jsonpath import Path

    path = Path.relaxed(field)
    values = [next(iter(path.find(object_of(each))), None) for each in items]
    if items and all(value is None for value in values):
        raise Failure(f'couldn\'t find any field with path "{field}" in the list of objects')

    def rank(value: Any) -> tuple[int, Any]:
        if value is None or isinstance(value, int | float):
            return (0, 0) if value is None else (1, value)
        with suppress(ValueError):
            return 1, parse_quantity(plain_text(value))
        return 2, plain_text(value)

    return [item for _, item in sorted(zip(values, items, strict=True), key=lambda p: rank(p[0]))]


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return f"[{' '.join(map(_cell, value))}]"
    return "" if value is None else plain_text(value)
