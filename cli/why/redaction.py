"""Keeps Secrets' values out of the evidence. It is the last step, and the one that reads logs.

What a container wrote is shown only if every Secret that its pod was given can be read, so that
their values can be struck out. If one cannot, the text is held back whole.
"""

import base64
import re
from collections.abc import Iterator, Mapping
from typing import Any

from wherry.api.kinds import SECRETS
from wherry.api.objects import Object, encode, name_of, namespace_of
from wherry.api.types import Pod

from .findings import Evidence
from .inquiry import Inquiry
from .view import Hidden

LOG_LINES, MOST_LINES, MOST_LINE_CHARACTERS = 8, 12, 600
SHORTEST = 4  # A shorter value is struck out only where it stands alone.
_TOKEN = re.compile(r"eyJ[\w-]{8,}\.[\w-]+(\.[\w-]*)?")  # As a service account's is.


def disclosed(ask: Inquiry, evidence: Evidence, namespace: str) -> Evidence:
    """With only a source and a text that may be shown."""
    text, pod = evidence.text, evidence.output_of
    if pod or evidence.foreign:
        try:
            secrets = _secrets(ask, namespace_of(pod) if pod else namespace, pod)
        except Hidden as hidden:
            why = f"(held back: it might hold a value of one of the pod's Secrets, and {hidden})"
            return Evidence(evidence.source, why)
        try:
            if pod and evidence.log:
                text = ask.view.log(pod, *evidence.log, LOG_LINES).rstrip() or "(it wrote nothing)"
        except Hidden as hidden:
            return Evidence(evidence.source, f"(not shown: {hidden})")
        text = scrub(text, {value: name_of(each) for each in secrets for value in spellings(each)})
    lines = [line.removesuffix("\r") for line in text.rstrip().split("\n")[-MOST_LINES:]]
    return Evidence(evidence.source, "\n".join(map(_shortened, lines)))


def scrub(text: str, secrets: Mapping[str, str]) -> str:
    """`secrets` has the name of each value's Secret. Values may overlap in the text."""
    places = [(*found.span(), "[a token]") for found in _TOKEN.finditer(text)]
    for value, name in secrets.items():
        places += [(*place, f"[Secret {name}]") for place in _places(text, value)]
    pieces, done = [], 0
    for start, end, mark in sorted(places):
        if start >= done:
            pieces += [text[done:start], mark]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def spellings(secret: Object) -> Iterator[str]:
    """Each value as it is, line by line, in base64 and as JSON would quote it."""
    for encoded in filter(None, (secret.get("data") or {}).values()):
        value = base64.b64decode(encoded).decode(errors="replace").strip()
        lines = [line.strip() for line in value.splitlines()]
        yield from filter(None, [value, encoded, encode(value).decode()[1:-1]])
        yield from (line for line in lines if len(line) >= SHORTEST)


def secrets_named(tree: Any) -> Iterator[str]:
    """Those that a pod's spec hands to its containers, as variables or as files."""
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        if key in ("secret", "secretRef", "secretKeyRef") and isinstance(value, dict):
            yield value.get("secretName") or value.get("name", "")
        elif isinstance(value, dict | list):
            yield from secrets_named(value)


def _secrets(ask: Inquiry, namespace: str, pod: Pod | None) -> list[Object]:
    """The namespace's others count too, if they can be read: a program may have fetched one."""
    nearby = ask.visible(SECRETS, namespace) if namespace else ()
    given = [
        ask.get(SECRETS, namespace, name) for name in secrets_named(pod["spec"] if pod else {})
    ]
    return [*nearby, *filter(None, given)]


def _places(text: str, value: str) -> Iterator[tuple[int, int]]:
    if len(value) < SHORTEST:
        yield from (each.span() for each in re.finditer(rf"(?<!\w){re.escape(value)}(?!\w)", text))
        return
    start = text.find(value[:SHORTEST])
    while start >= 0:
        if value.startswith(text[start : start + len(value)]):  # Or its start, if the text was cut.
            yield start, start + len(value)
        start = text.find(value[:SHORTEST], start + 1)


def _shortened(line: str) -> str:
    return line if len(line) <= MOST_LINE_CHARACTERS else f"{line[:MOST_LINE_CHARACTERS]}..."
