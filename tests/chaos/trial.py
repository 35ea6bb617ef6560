"""One seed on a cluster, from the first write to the history."""

import time
from collections import Counter
from contextlib import contextmanager
from itertools import pairwise

from wherry.testing.clusters import docker_cluster
from wherry.testing.namespaces import scratch_namespace

from . import workloads
from .clients import Clients
from .faults import inflict
from .history import Fault, Life, Read, Recovery, Watch, Write, only

NODE_TIMEOUT_SECONDS = 10
PATIENCE_SECONDS = 150  # Far more than recovery takes: we look for a wrong one, not a slow one.


@contextmanager
def chaos_cluster(folder):
    more = {"ha": True, "node_timeout_seconds": NODE_TIMEOUT_SECONDS}
    with docker_cluster(folder, nodes=2, **more) as cluster:
        workloads.deploy(cluster.client)
        assert not (lacks := workloads.recovery(cluster, PATIENCE_SECONDS).lacks), lacks
        yield cluster


def trial(cluster, seed, scenes, plants=()):
    began = time.monotonic()

    def clock():
        return time.monotonic() - began

    with scratch_namespace(cluster.client) as namespace:
        clients = Clients(cluster.config, namespace, seed, clock)
        with clients.at_work(PATIENCE_SECONDS):
            for plant in plants:
                plant(cluster, namespace)
            with workloads.stirred(cluster.config, seed):
                faults = inflict(cluster, scenes, clock)
            recovery = workloads.recovery(cluster, PATIENCE_SECONDS)
    return [*faults, recovery, *workloads.lives(cluster), *clients.records]


def summary(records):
    writes, watches = Counter(each.outcome for each in only(Write, records)), only(Watch, records)
    acknowledged = sorted(each.ended for each in only(Write, records) if each.result)
    gap = max((later - earlier for earlier, later in pairwise(acknowledged)), default=0)
    return (
        f"{len(only(Fault, records))} faults; writes: {writes['done']} done, "
        f"{writes['refused']} refused, {writes['unknown']} unknown, none for {gap:.1f} s at most; "
        f"{len(only(Read, records))} reads; "
        f"{sum(len(each.events) for each in watches)} events in {len(watches)} watches; "
        f"{len(only(Life, records))} containers; "
        f"recovery in {sum(each.seconds for each in only(Recovery, records)):.1f} s"
    )
