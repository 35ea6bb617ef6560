"""Reads the Markdown of the docs: its links, its headings, and the commands that it shows."""

import re
from itertools import pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt

# What differs from one run to the next, in the order in which it is blanked.
VARYING = {
    r"\+[\d.ms]+s": " AFTER",
    r"(?<=[a-z])(-[bcdfghjklmnpqrstvwxz2456789]{5,10}){1,2}\b": "-HASH",
    r"\b\d\d:\d\d:\d\d\b": "TIME",
    r"\b\d+(\.\d+){3}\b": "ADDRESS",
    r"\b(\d+(\.\d+)?(ms|s|m))+(?=\s|$)": "DURATION",
    r"\bnode-\d\b": "NODE",
    r" +": " ",
}


class Step(NamedTuple):
    command: str
    shown: list[str]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    return [x.attrs.get("href") or x.attrs["src"] for x in inline if {"href", "src"} & set(x.attrs)]


def anchors(page):
    """As GitHub makes them of headings."""
    titles = [b.content for a, b in pairwise(tokens(page)) if a.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def blocks(page, language):
    return [x.content for x in tokens(page) if x.type == "fence" and x.info == language]


def steps(page):
    """Each `$ ` line of its console blocks, with the output under it. A quote may span lines."""
    parts = re.split(r"(?m)^\$ ", "".join(blocks(page, "console")))[1:]
    found = [re.fullmatch(r"((?:'[^']*'|[^'#\n])*)[^\n]*\n(.*)", x, re.DOTALL) for x in parts]
    return [Step(each[1].strip(), each[2].splitlines()) for each in found]


def missing(shown, output):
    """The lines of `shown` that `output` lacks. `...` is any text, and the order is free.

    Each stretch of output counts once, so three rows that look alike need three.
    """
    rest, lacking = steady(output), []
    for line in filter(None, (steady(line).strip() for line in shown)):
        parts = [re.escape(part.strip()) for part in line.split("...") if part.strip()]
        rest, found = re.subn(".*?".join(parts), "", rest, count=1)
        lacking += [] if found else [line]
    return lacking


def steady(text):
    for pattern, blank in VARYING.items():
        text = re.sub(pattern, blank, text)
    return text
