"""The functions that expressions can call. Importing a module enters its own in the table."""

from collections.abc import Callable

from . import authorizer, formats, lists, measures, network, patterns, standard, strings, times

__all__ = ["authorizer", "formats", "lists", "measures", "network", "standard", "strings"]

# What tells whether a function's last argument is sound, if that is a literal.
LITERAL_CHECKS: dict[str, Callable[[str], object]] = {
    "duration": times.parse_duration,
    "timestamp": times.parse_timestamp,
    **dict.fromkeys(["matches", "find", "findAll"], patterns.compiled),
}
