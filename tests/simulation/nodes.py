"""Stand-ins for the kubelets and for the storage: pods start, end and stop after random delays."""

import asyncio

from wherry.api.kinds import PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS
from wherry.api.objects import conditions_of, is_deleting, key_of, name_of, uid_of, with_condition
from wherry.api.times import format_time
from wherry.rules.pods import is_alive, is_finished, node_name

from . import clock


class Kubelets:
    def __init__(self, store, weather):
        self.running = {}  # By UID: the pods whose processes live, whatever the API says.
        self._store, self._weather, self._dice = store, weather, weather.dice
        store.listeners.append(self._changed)

    def _changed(self, old, new):
        pod = new or old
        if pod["kind"] == "PersistentVolumeClaim" and not old:
            self._later(1, self._provision, pod)
        if pod["kind"] != "Pod" or not node_name(pod):
            return
        if new and not (old and node_name(old)):
            self._later(3, self._start, pod)
        if (new is None or is_deleting(new)) and not (old and is_deleting(old)):
            self._later(4, self._stop, pod)

    def _later(self, most_seconds, action, thing):
        asyncio.get_running_loop().call_later(self._dice.uniform(0.1, most_seconds), action, thing)

    def _fresh(self, pod):
        now = self._store.find(PODS, key_of(pod))
        return now if now and uid_of(now) == uid_of(pod) else None

    def _start(self, pod):
        if not (now := self._fresh(pod)) or not is_alive(now):
            return
        if self._weather.strikes(0.03):  # The node rejects it.
            self._report(pod, "Failed")
            return
        self.running[uid_of(pod)] = pod
        self._report(pod, "Running")
        if pod["spec"]["restartPolicy"] == "Never":
            self._later(6, self._finish, pod)

    def _finish(self, pod):
        if (now := self._fresh(pod)) and is_alive(now):
            del self.running[uid_of(pod)]
            self._report(pod, "Failed" if self._weather.strikes(0.2) else "Succeeded")

    def _stop(self, pod):
        self.running.pop(uid_of(pod), None)
        if now := self._fresh(pod):
            if not is_finished(now):
                self._report(pod, "Failed")
            self._store.delete(PODS, key_of(pod), gracePeriodSeconds=0)

    def _report(self, pod, phase):
        def change(pod):
            ready = {"type": "Ready", "status": str(phase == "Running")}
            conditions = with_condition(conditions_of(pod), ready, clock.now())
            pod["status"] |= {"phase": phase, "conditions": conditions}
            if phase != "Running":
                end = {"exitCode": int(phase == "Failed"), "finishedAt": format_time(clock.now())}
                pod["status"]["containerStatuses"] = [
                    {"name": "main", "state": {"terminated": end}}
                ]

        self._store.edit(PODS, key_of(pod), change)

    def _provision(self, claim):
        if not self._store.find(PERSISTENT_VOLUME_CLAIMS, key_of(claim)):
            return
        name = f"for-{uid_of(claim)}"
        spec = {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Mi"},
            "hostPath": {"path": f"/{name}"},
            "claimRef": {"namespace": "ns", "name": name_of(claim), "uid": uid_of(claim)},
        }
        self._store.create(PERSISTENT_VOLUMES, {"metadata": {"name": name}, "spec": spec})

        def bound(claim):
            claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
            claim["spec"]["volumeName"], claim["status"] = name, {"phase": "Bound"}

        self._store.edit(PERSISTENT_VOLUME_CLAIMS, key_of(claim), bound)
