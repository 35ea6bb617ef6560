"""Builders of table columns and selectable fields, for those that just show one field."""

from collections.abc import Callable, Mapping
from typing import Any

from wherry.api.objects import Object, dig

from ..resource import Column

NONE = "<none>"


def text_column(name: str, path: str, if_empty: str = "", wide: bool = False) -> Column[Any]:
    return Column(name, lambda thing, _: dig(thing, path) or if_empty, wide=wide)


def number_column(name: str, path: str, type: str = "integer") -> Column[Any]:
    return Column(name, lambda thing, _: dig(thing, path, 0), type)


def text_field(path: str) -> Callable[[Object], str]:
    """Every write reads each selectable field, so the path is split only once."""
    outer, _, inner = path.partition(".")
    if not inner:
        return lambda thing: thing.get(outer, "")
    return lambda thing: thing.get(outer, {}).get(inner, "")


def text_fields(*paths: str) -> Mapping[str, Callable[[Object], str]]:
    return {path: text_field(path) for path in paths}


def flag_field(path: str) -> Callable[[Object], str]:
    read = text_field(path)
    return lambda thing: "true" if read(thing) else "false"
