"""What custom resources cost, on an API server and an etcd of the benchmark's own.

    python benchmarks/custom_resources.py [DEFINITIONS]

Prints the figures as JSON, in milliseconds. A create is compared with that of a ConfigMap of the
same size. The start and ordinary requests are timed without and with many definitions,
each with a schema of about 60 KB.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

from wherry.api.errors import ApiError
from wherry.api.kinds import CONFIG_MAPS, CUSTOM_RESOURCE_DEFINITIONS, Kind
from wherry.api.objects import Json, Key, Object, encode, holds, key_of
from wherry.client.blocking import BlockingClient
from wherry.client.protocol import Request
from wherry.testing.clusters import RunningCluster, local_cluster
from wherry.testing.waiting import eventually

DEFINITIONS, REPEATS, STARTS = 200, 500, 5
WIDGETS = Kind[Object]("example.com/v1", "Widget", "widgets")
NAME = {"type": "string", "pattern": "^[a-z][-a-z0-9]*$", "maxLength": 63}
PART = {
    "type": "object",
    "required": ["name"],
    "properties": {
        "name": NAME,
        "image": {"type": "string", "description": "What it runs. " * 15},
        "port": {"type": "integer", "minimum": 1, "maximum": 65535},
        "protocol": {"type": "string", "enum": ["TCP", "UDP"], "default": "TCP"},
    },
}
PARTS = {
    "type": "array",
    "maxItems": 100,
    "items": PART,
    "x-kubernetes-list-type": "map",
    "x-kubernetes-list-map-keys": ["name"],
}
SPEC = {
    "type": "object",
    "properties": {"low": {"type": "integer"}, "high": {"type": "integer"}, "parts": PARTS},
    "x-kubernetes-validations": [{"rule": "self.low <= self.high"}],
}

numbers = count()


def main(definitions: int = DEFINITIONS) -> Json:
    with (
        tempfile.TemporaryDirectory() as folder,
        local_cluster(Path(folder), only=["etcd", "apiserver"]) as cluster,
        local_cluster(Path(folder), only=["etcd", "apiserver"]) as plain,
    ):
        client = cluster.client
        figures = {"start without": start(cluster)}
        large = {"type": "object", "properties": {f"field{n}": PARTS for n in range(100)}}
        for n in range(definitions):
            define(client, Kind(f"group{n // 5}.example.com/v1", f"Kind{n}", f"kinds{n}"), large)
        figures |= {"start with": start(cluster), **ordinary(plain.client, client)}
        define(client, WIDGETS, SPEC)
        return figures | dict(creates(client, parts) for parts in (1, 10, 50))


def define(client: BlockingClient, kind: Kind[Object], spec: Json) -> None:
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    definition = {
        "metadata": {"name": kind.resource},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }
    key = key_of(client.create(CUSTOM_RESOURCE_DEFINITIONS, definition))
    eventually(lambda: holds(client.get(CUSTOM_RESOURCE_DEFINITIONS, key), "Established"))


def creates(client: BlockingClient, parts: int) -> tuple[str, Json]:
    items = [{"name": f"part-{n}", "image": "example.com/part:1", "port": 80} for n in range(parts)]
    widget = {"spec": {"low": 1, "high": 2, "parts": items}}
    config_map = {"data": {f"part-{n}": "x" * 44 for n in range(parts)}}
    figures = in_turns(
        custom=partial(create, client, WIDGETS, widget),
        built_in=partial(create, client, CONFIG_MAPS, config_map),
    )
    ratio = round(figures["custom"] / figures["built_in"], 2)
    return f"create {len(encode(widget))} bytes", {**figures, "ratio": ratio}


def ordinary(without: BlockingClient, with_many: BlockingClient) -> Json:
    data = {"data": {"key": "value"}}
    actions = {}
    for name, client in ("without", without), ("with", with_many):
        key = key_of(create(client, CONFIG_MAPS, data))
        actions[f"create {name}"] = partial(create, client, CONFIG_MAPS, data)
        actions[f"get {name}"] = partial(client.get, CONFIG_MAPS, key)
    return in_turns(**actions)


def create(client: BlockingClient, kind: Kind[Object], content: Json) -> Object:
    metadata = Key("default", f"n{next(numbers)}")._asdict()
    return client.create(kind, {"metadata": metadata, **content})


def in_turns(**actions: Callable[[], object]) -> Json:
    """So that a slow moment of the machine falls on all alike."""
    rounds = [[milliseconds(action) for action in actions.values()] for _ in range(REPEATS)]
    return {name: round(median(r[at] for r in rounds), 3) for at, name in enumerate(actions)}


def start(cluster: RunningCluster) -> float:
    def until_ready() -> None:
        cluster.start("apiserver", wait=False)
        while True:
            with suppress(ApiError):
                cluster.client.send(Request("GET", "/api/v1/namespaces/default"))
                return
            time.sleep(0.01)

    times = []
    for _ in range(STARTS):
        cluster.kill("apiserver")
        times.append(milliseconds(until_ready))
    return round(median(times))


def milliseconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - began)


if __name__ == "__main__":
    print(json.dumps(main(*map(int, sys.argv[1:])), indent=2))
