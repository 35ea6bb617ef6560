"""Deals a schedule's blows to a real cluster, and heals each when its time is up."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial

from wherry.api.errors import ApiError
from wherry.client.blocking import BlockingClient
from wherry.cluster.readiness import leader_of
from wherry.failure import Failure
from wherry.testing.waiting import eventually

from .history import Fault


def inflict(cluster, scenes, clock):
    """Returns the faults that were made. A scene begins once the last is undone, not recovered."""
    return [fault for scene in scenes for fault in _play(cluster, scene, clock) if fault]


def _play(cluster, scene, clock):
    def deal(blow, victim):
        time.sleep(blow.at)
        try:
            getattr(cluster, blow.how)(victim)
            began = clock()
            time.sleep(blow.until - blow.at)
            return Fault(began, clock(), blow.how, victim)
        except Failure:
            if victim != "gateway":  # `cloud` may be replacing it just now.
                raise
        finally:
            eventually(lambda: _heal(cluster, victim))

    victims = _cast(cluster, scene)
    with ThreadPoolExecutor(len(scene)) as pool:
        return list(pool.map(deal, scene, victims))


def _cast(cluster, scene):
    """Another victim for each blow. While nobody can say who leads, anyone will do."""
    settings, victims, leader = cluster.runner.settings, [], cache(partial(_leader, cluster))
    for blow in scene:
        role, _, rank = blow.role.partition(" ")
        members = settings.nodes if role == "node" else settings.replicas(role)
        free = [each for each in members if each not in victims]
        suited = [x for x in free if rank and (x == leader(role)) == (rank == "leader")] or free
        victims.append(suited[blow.choice % len(suited)])
    return victims


def _leader(cluster, role):
    if role == "etcd":
        return cluster.leader(role)
    with suppress(ApiError), BlockingClient(cluster.config, deadline_seconds=1) as client:
        return leader_of(client, cluster.runner.settings, role)
    return None


def _heal(cluster, victim):
    try:
        cluster.start(victim, wait=False)
    except Failure as failure:
        raise AssertionError(failure) from failure
    return True
