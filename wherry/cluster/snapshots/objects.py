"""etcd's pairs on their way through a snapshot, and the revisions that they get afterwards.

Values stay in their envelopes, so Secrets stay encrypted. Only Nodes are ever opened.
"""

import base64
import json
from collections.abc import Iterable
from datetime import datetime

import msgspec

from wherry.api.objects import encode

from ..definition import provider_id
from ..formats import check_format
from ..readiness import LEADER_LEASES
from ..settings import Settings

Pairs = dict[str, bytes]  # In the order in which they were last written.

OBJECTS = "/wherry/objects/"
NODES = f"{OBJECTS}nodes/"
# They speak of processes that a restore ends. Without its Lease, no leader need be waited out.
OF_THE_MOMENT = {
    "/wherry/owner",
    *(
        f"{folder}/kube-system/{lease}"
        for folder in ("/wherry/terms", f"{OBJECTS}leases.coordination.k8s.io")
        for lease in LEADER_LEASES.values()
    ),
}
CLOUDS_NOTES = ("wherry.dev/engine", "wherry.dev/stopped-run")  # On a Node, about its container.
LEAP = 10**9  # More writes than a cluster makes in years.


class _Stamp(msgspec.Struct):
    format: int


class _Metadata(msgspec.Struct):
    annotations: dict[str, str] = {}


class _Node(msgspec.Struct):
    """As much as we rely on."""

    metadata: _Metadata
    spec: dict[str, object] = {}


def parse_dump(lines: Iterable[bytes]) -> tuple[int, Pairs]:
    """The revision, and the pairs. Raises ValueError, or msgspec's own."""
    rest, found = iter(lines), []
    revision = int(next(rest, b""))
    for line in rest:
        changed_at, encoded_key, encoded_value = line.rstrip(b"\n").split(b" ")
        key = base64.b64decode(encoded_key, validate=True).decode()
        value = base64.b64decode(encoded_value, validate=True)
        if key.startswith(OBJECTS):
            _check_envelope(key, value)
        found.append((int(changed_at), key, value))
    pairs = {key: value for _, key, value in sorted(found)}
    if not count_objects(pairs):
        raise ValueError("it has no objects")
    return revision, pairs


def count_objects(pairs: Pairs) -> int:
    return sum(key.startswith(OBJECTS) for key in pairs)


def adapted(pairs: Pairs, settings: Settings) -> Pairs:
    """For the cluster that they are restored into."""
    kept = {key: value for key, value in pairs.items() if key not in OF_THE_MOMENT}
    for node in settings.nodes:
        if (key := NODES + node) in kept:
            kept[key] = _rehoused(kept[key], provider_id(settings, node))
    return kept


def first_revision(now: datetime, known: int) -> int:
    """Above any that a client can have seen, given the highest that is `known` to have been used.

    The cluster may have gone further since, and may be broken or deleted, so it cannot be asked.
    But none writes once a microsecond, so the clock is always ahead, unless it has been set back.
    """
    clock = int(now.timestamp() * 1e6)
    return clock if clock > known + 10**6 else known + LEAP


def _rehoused(value: bytes, provider: str) -> bytes:
    """The API would not let this field change, and fencing finds the container by it."""
    stamp, _, content = value.partition(b"\n")
    node = json.loads(content)
    node.setdefault("spec", {})["providerID"] = provider
    for note in CLOUDS_NOTES:
        node["metadata"].get("annotations", {}).pop(note, None)
    return b"%b\n%b" % (stamp, encode(node))


def _check_envelope(key: str, value: bytes) -> None:
    stamp, _, content = value.partition(b"\n")
    check_format(key, msgspec.json.decode(stamp, type=_Stamp).format)
    if key.startswith(NODES):
        msgspec.json.decode(content, type=_Node)
