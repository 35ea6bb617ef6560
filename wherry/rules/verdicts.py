"""Why each node refused a waiting pod: the scheduler writes it on the pod, for anyone to read.

The record is JSON in one annotation and never exceeds `MOST_BYTES`. Nodes with the same verdict
share an entry, and when not all fit, every distinct reason is shown before any is shown twice:

    {"nodes": 3, "verdicts": [{"count": 3, "nodes": ["node-1", "node-2", "node-3"], "rejections":
      [{"reason": "Insufficient cpu", "detail": "needs 4, has 2 free of 2"}]}]}
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec

from wherry.api.objects import annotations_of, encode
from wherry.api.types import Pod

from .pods import node_name

ANNOTATION = "wherry.dev/scheduling-verdicts"
MOST_BYTES, MOST_NAMES, MOST_DETAIL_CHARACTERS = 8192, 10, 300


class Rejection(msgspec.Struct, frozen=True):
    reason: str  # In Kubernetes' words, and the same on every node, so that it can be counted.
    detail: str  # The numbers and names on this node.


class Verdict(msgspec.Struct, frozen=True):
    count: int
    nodes: list[str]  # The first `MOST_NAMES` of them.
    rejections: list[Rejection]


class Verdicts(msgspec.Struct, frozen=True):
    nodes: int  # In the cluster. More than the verdicts' counts add up to, if some were left out.
    verdicts: list[Verdict]


def verdicts_of(pod: Pod) -> Verdicts | None:
    """None for a pod that does not wait. Anyone may edit the annotation, so it may be broken."""
    try:
        text = "" if node_name(pod) else annotations_of(pod).get(ANNOTATION, "")
        return msgspec.json.decode(text, type=Verdicts)
    except msgspec.DecodeError:
        return None


def record(rejections: Mapping[str, Sequence[Rejection]]) -> str:
    """The annotation's value, from each node's rejections. Equal input gives equal text."""
    alike: dict[tuple[Rejection, ...], list[str]] = {}
    for node in sorted(rejections):
        alike.setdefault(tuple(rejections[node]), []).append(node)
    seen: Counter[tuple[str, ...]] = Counter()
    turn = {}
    for group in alike:
        turn[group] = seen[reasons := tuple(each.reason for each in group)]
        seen[reasons] += 1
    kept = Verdicts(len(rejections), [])
    size = len(encode(kept))
    for group in sorted(alike, key=turn.__getitem__):
        short = [Rejection(each.reason, each.detail[:MOST_DETAIL_CHARACTERS]) for each in group]
        verdict = Verdict(len(alike[group]), alike[group][:MOST_NAMES], short)
        if (size := size + len(encode(verdict)) + 1) > MOST_BYTES:
            break
        kept.verdicts.append(verdict)
    return encode(kept).decode()
