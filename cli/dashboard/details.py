"""What the page asks about single objects: `why`, the trace and the YAML. These calls block."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import NamedTuple

from wherry.api import times, yaml_codec
from wherry.api.errors import NotFound
from wherry.api.history import Question, Subject
from wherry.api.kinds import SECRETS, Kind
from wherry.api.objects import Json, Key, Object, editable
from wherry.client.blocking import BlockingClient

from ..trace.asking import ask
from ..trace.troubles import troubles
from ..trace.wording import label, what, who
from ..why.explain import explain_each
from ..why.live import LiveView
from .cards import KINDS

MOST_STEPS = 300
HIDDEN = "(hidden)"
_KNOWN = {(kind.api_version, kind.name): kind for kind in KINDS}


class Name(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str


def why(client: BlockingClient, names: Sequence[Name]) -> list[Json]:
    """A report for each that still exists."""
    things = []
    for name in names:
        with suppress(NotFound):
            things.append(client.get(*_located(client, name)))
    return [each.as_json() for each in explain_each(LiveView(client), things, times.now())]


def trace(client: BlockingClient, name: Name) -> Json:
    kind, key = _located(client, name)
    subject = Subject(resource=kind.resource, namespace=key.namespace, name=key.name)
    answer = ask(client, Question(subjects=[subject]))
    steps = [each for each in answer.steps if each.verb != "noted" or each.warning]
    return {
        "steps": [
            {"revision": each.revision, "time": each.time, "verb": each.verb, "uid": each.uid}
            | {"who": who(each.writer), "object": label(each), "what": what(each)}
            for each in steps[-MOST_STEPS:]
        ],
        "troubles": list(map(asdict, troubles(steps))),
        "whole": not answer.whole_after and len(steps) <= MOST_STEPS,
        "hidden": answer.hidden,
    }


def yaml(client: BlockingClient, name: Name) -> str:
    return yaml_codec.dump(presentable(client.get(*_located(client, name))))


def presentable(thing: Object) -> Json:
    """Without managed fields, and without a Secret's values, which its annotations may repeat."""
    shown = editable(thing)
    shown["metadata"].pop("managedFields", None)
    if (shown["apiVersion"], shown["kind"]) == (SECRETS.api_version, SECRETS.name):
        for holder, field in (shown, "data"), (shown["metadata"], "annotations"):
            if field in holder:
                holder[field] = dict.fromkeys(holder[field], HIDDEN)
    return shown


def _located(client: BlockingClient, name: Name) -> tuple[Kind[Object], Key]:
    kind = _KNOWN.get(name[:2]) or client.kind_of(*name[:2])
    return kind, Key(name.namespace if kind.namespaced else "", name.name)
