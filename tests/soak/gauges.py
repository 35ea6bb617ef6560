"""One sample of everything that a soak watches, by names such as `node-1: kubelet memory`."""

import json
from pathlib import Path

from wherry.api.kinds import NAMESPACES
from wherry.client.protocol import Request
from wherry.cluster.definition import components
from wherry.cluster.probes import etcd_members

CENSUS = Path(__file__).with_name("census.py").read_text()


def sample(cluster):
    runner, found = cluster.runner, {}
    for component in components(runner.settings):
        counts = json.loads(runner.execute(component, ["python", "-I", "-S", "-c", CENSUS]))
        found |= {f"{component}: {name}": value for name, value in counts.items()}
    for member in etcd_members(runner):
        if not member.trouble:
            found[f"{member.name}: size of the file"] = member.size_bytes
            found[f"{member.name}: size in use"] = member.used_bytes
    metrics = b"".join(cluster.client.stream(Request("GET", "/metrics"))).decode().splitlines()

    def total(metric):
        return sum(int(float(x.split()[-1])) for x in metrics if x.startswith(metric + "{"))

    return found | {
        "apiserver: objects": total("apiserver_storage_objects"),
        "apiserver: watches": total("apiserver_longrunning_requests"),
        "history": total("wherry_history_bytes"),
        "revision": cluster.client.list(NAMESPACES).version,
    }
