"""Things that a user can really do and that break a promise, to show that the checker sees it."""

from support.clusters import is_ready

from wherry.api.kinds import NODES, PODS
from wherry.api.objects import Key
from wherry.testing.waiting import eventually, stays

from .clients import MOST_TOKENS, NAMES, WIDGETS
from .workloads import DB, NAMESPACE


def twins(cluster, _):
    """A forced delete of a pod whose node is only cut off."""
    client, key = cluster.client, Key(NAMESPACE, f"{DB.name}-0")
    node = Key("", client.get(PODS, key)["spec"]["nodeName"])
    client.patch(NODES, node, {"spec": {"unschedulable": True}})
    cluster.partition(node.name)
    client.delete(PODS, key, grace_seconds=0)
    eventually(lambda: is_ready(client.get(PODS, key)), 120)
    stays(lambda: client.get(PODS, key), 0.5)  # Long enough for two signs of life.
    cluster.heal(node.name, wait=False)
    client.patch(NODES, node, {"spec": {"unschedulable": None}})


def rollback(cluster, namespace):
    """An object goes back to an older value, as it would if the store had lost a write."""
    client, key = cluster.client, Key(namespace, NAMES[0])

    def forget_the_last():
        *older, _ = client.get(WIDGETS, key)["spec"]["tokens"]
        assert 0 < len(older) < MOST_TOKENS / 2
        return client.patch(WIDGETS, key, {"spec": {"tokens": older}})

    eventually(forget_the_last, 120)


PLANTS = {"twins": twins, "rollback": rollback}
