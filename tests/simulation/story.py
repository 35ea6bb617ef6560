"""The workloads of a run, and the people who meddle with them while the storm lasts."""

import asyncio
from contextlib import suppress

from support.placement import a_node, unstored

from wherry.api import kinds
from wherry.api.errors import ApiError
from wherry.api.objects import Key, encode, key_of, labels_of
from wherry.client.protocol import PATCH_TYPES

NODES = ("a", "b", "c")
GUARDED_MINIMUM = 2
HOGS_THAT_FIT = 2 * len(NODES)


def template(app, version=0, needs=None, **spec):
    container = {
        "name": "main",
        "image": "hello:1",
        "resources": {"requests": needs or {"cpu": "100m"}},
    }
    labels = {"app": app, "version": str(version)}
    return {"metadata": {"labels": labels}, "spec": {"containers": [container], **spec}}


def key(name):
    return Key("ns", name)


class Story:
    def __init__(self, store, dice):
        self._store, self._dice = store, dice

    def begin(self):
        dice = self._dice
        self._store.create(kinds.NAMESPACES, {"metadata": {"name": "ns"}})
        for name in NODES:
            self._store.create(kinds.NODES, unstored(a_node(name, {"agents": "yes"})))
        surge, unavailable = dice.choice([(1, 0), (0, 1), (2, 1)])
        limits = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
        self._keeper(kinds.DEPLOYMENTS, "web", replicas=4, strategy=limits)
        self._keeper(kinds.DEPLOYMENTS, "guarded", replicas=3)
        budget = {"minAvailable": GUARDED_MINIMUM, "selector": {"matchLabels": {"app": "guarded"}}}
        self._create(kinds.POD_DISRUPTION_BUDGETS, "guarded", budget)
        hog = template("hog", needs={"memory": "3Gi"})
        self._keeper(kinds.REPLICA_SETS, "hog", replicas=HOGS_THAT_FIT + 2, template=hog)
        self._create(
            kinds.REPLICATION_CONTROLLERS, "old", {"replicas": 2, "template": template("old")}
        )
        self._keeper(kinds.DEPLOYMENTS, "doomed", replicas=2)
        self._begin_numbered_and_daemons()
        self._begin_jobs()

    def _begin_numbered_and_daemons(self):
        dice = self._dice
        size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
        self._keeper(
            kinds.STATEFUL_SETS,
            "db",
            replicas=3,
            minReadySeconds=dice.choice([0, 2]),
            podManagementPolicy=dice.choice(["OrderedReady", "Parallel"]),
            volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": size}],
            persistentVolumeClaimRetentionPolicy={"whenScaled": dice.choice(["Retain", "Delete"])},
        )
        surge = dice.choice([0, 1])
        self._keeper(
            kinds.DAEMON_SETS,
            "agent",
            template=template("agent", nodeSelector={"agents": "yes"}),
            updateStrategy={"rollingUpdate": {"maxSurge": surge, "maxUnavailable": 1 - surge}},
        )

    def _begin_jobs(self):
        def job(name, **spec):
            return {"template": template(name, restartPolicy="Never"), "backoffLimit": 99, **spec}

        policy = self._dice.choice(["Failed", "TerminatingOrFailed"])
        plain = job("plain", completions=8, parallelism=3, podReplacementPolicy=policy)
        self._create(kinds.JOBS, "plain", plain)
        per_index = self._dice.choice([None, 1])
        indexed = job("indexed", completions=6, parallelism=3, completionMode="Indexed")
        self._create(kinds.JOBS, "indexed", indexed | {"backoffLimitPerIndex": per_index})
        self._create(
            kinds.JOBS, "frail", job("frail", completions=9, parallelism=3, backoffLimit=1)
        )
        self._create(kinds.JOBS, "doomed", job("doomed-job", completions=99, parallelism=2))
        forgetful = {"successfulJobsHistoryLimit": 0, "concurrencyPolicy": "Forbid"}
        tick = {"schedule": "* * * * *", "jobTemplate": {"spec": job("tick")}, **forgetful}
        self._create(kinds.CRON_JOBS, "tick", tick)

    async def meddle(self, seconds):
        deeds = [self._release, self._scale, self._delete_a_pod, self._suspend, self._relabel]
        for second in range(seconds):
            await asyncio.sleep(1)
            with suppress(ApiError):  # The budget may refuse.
                self._evict()
            if self._dice.random() < 0.3:
                self._dice.choice(deeds)()
            if second == seconds // 2:
                for kind in kinds.DEPLOYMENTS, kinds.JOBS:
                    policy = self._dice.choice(["Background", "Foreground"])
                    self._store.delete(kind, key("doomed"), propagationPolicy=policy)
        self._change(kinds.CRON_JOBS, key("tick"), {"spec": {"suspend": True}})
        for name in "plain", "indexed":
            self._change(kinds.JOBS, key(name), {"spec": {"suspend": False}})

    def _release(self):
        """Few versions, so that some releases are rollbacks."""
        kind, name = self._dice.choice(
            [(kinds.DEPLOYMENTS, "web"), (kinds.STATEFUL_SETS, "db"), (kinds.DAEMON_SETS, "agent")]
        )
        labels = {"version": str(self._dice.randrange(3))}
        self._change(kind, key(name), {"spec": {"template": {"metadata": {"labels": labels}}}})

    def _scale(self):
        kind, name = self._dice.choice(
            [(kinds.STATEFUL_SETS, "db"), (kinds.REPLICATION_CONTROLLERS, "old")]
        )
        self._change(kind, key(name), {"spec": {"replicas": self._dice.randrange(1, 5)}})

    def _suspend(self):
        job = self._store.get(kinds.JOBS, key(self._dice.choice(["plain", "indexed"])))
        self._change(kinds.JOBS, key_of(job), {"spec": {"suspend": not job["spec"]["suspend"]}})

    def _relabel(self):
        labels = {"agents": self._dice.choice(["yes", "yes", "no"])}
        self._change(
            kinds.NODES, Key("", self._dice.choice(NODES)), {"metadata": {"labels": labels}}
        )

    def _delete_a_pod(self):
        if pods := self._pods(guarded=False):
            self._store.delete(kinds.PODS, key_of(self._dice.choice(pods)))

    def _evict(self):
        if (pods := self._pods(guarded=True)) and self._dice.random() < 0.4:
            self._store.evict(key_of(self._dice.choice(pods)))

    def _pods(self, guarded):
        pods = self._store.all(kinds.PODS)
        return [pod for pod in pods if (labels_of(pod)["app"] == "guarded") == guarded]

    def _keeper(self, kind, name, **spec):
        selector = {"matchLabels": {"app": name}}
        self._create(kind, name, {"selector": selector, "template": template(name), **spec})

    def _create(self, kind, name, spec):
        self._store.create(kind, {"metadata": key(name)._asdict(), "spec": spec})

    def _change(self, kind, where, change):
        self._store.patch(kind, where, encode(change), PATCH_TYPES["merge"])
