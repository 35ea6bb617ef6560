"""StatefulSets, DaemonSets, ReplicationControllers, Jobs and CronJobs, on simulated nodes."""

import subprocess
from functools import partial

import pytest
from support.workloads import template, workload_spec

from wherry.api import kinds
from wherry.api.objects import (
    Key,
    condition,
    controller_of,
    dig,
    holds,
    key_of,
    labels_of,
    name_of,
    uid_of,
)
from wherry.kubelet.simulated import EXIT_CODE
from wherry.rules.pods import is_alive, is_ready, node_name
from wherry.testing import waiting
from wherry.testing.namespaces import scratch_namespace

eventually = partial(waiting.eventually, seconds=90)
SELECTOR = workload_spec(1)["selector"]


class Space:
    """A namespace, and the ways in which these tests look at it."""

    def __init__(self, control_plane, kubectl, name):
        self.client, self.name = control_plane.client, name
        self._kubectl = [kubectl, f"--kubeconfig={control_plane.kubeconfig}", "-n", name]

    def create(self, kind, name, **spec):
        return self.client.create(
            kind, {"metadata": {"namespace": self.name, "name": name}, "spec": spec}
        )

    def all(self, kind):
        return self.client.list(kind, namespace=self.name).items

    def until(self, kind, name, check):
        return eventually(lambda: check(now := self.client.get(kind, Key(self.name, name))) and now)

    def versions(self):
        ready = (pod for pod in self.all(kinds.PODS) if is_alive(pod) and is_ready(pod))
        return {name_of(pod): labels_of(pod)["version"] for pod in ready}

    def kubectl(self, *words):
        done = subprocess.run([*self._kubectl, *words], capture_output=True, text=True, timeout=90)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture
def space(control_plane, kubectl):
    with scratch_namespace(control_plane.client) as name:
        yield Space(control_plane, kubectl, name)


def exiting(code):
    pods = template(restartPolicy="Never")
    pods["metadata"]["annotations"] = {EXIT_CODE: str(code)}
    return pods


def test_kubectl_rolls_a_stateful_set_out_and_back_and_orphans_are_adopted_as_they_are(space):
    db = space.create(kinds.STATEFUL_SETS, "db", **workload_spec(2))
    space.kubectl("rollout", "status", "sts/db")
    space.client.patch(kinds.STATEFUL_SETS, key_of(db), {"spec": {"template": template("2")}})
    space.kubectl("rollout", "status", "sts/db")
    assert space.versions() == {"db-0": "2", "db-1": "2"}
    assert "skipped rollback" in space.kubectl("rollout", "undo", "sts/db", "--to-revision=2")
    space.kubectl("rollout", "undo", "sts/db")
    space.kubectl("rollout", "status", "sts/db")
    assert space.versions() == {"db-0": "1", "db-1": "1"}
    assert space.kubectl("rollout", "history", "sts/db").split()[3::2] == ["2", "3"]

    before = list(map(uid_of, space.all(kinds.PODS)))
    space.kubectl("delete", "sts/db", "--cascade=orphan")
    space.create(kinds.STATEFUL_SETS, "db", **workload_spec(2))
    space.until(kinds.STATEFUL_SETS, "db", lambda now: dig(now, "status.updatedReplicas") == 2)
    assert list(map(uid_of, space.all(kinds.PODS))) == before


def test_claims_go_with_their_pods_and_their_set_when_the_policy_says_so(space):
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    spec = workload_spec(
        2,
        template=template(schedulerName="nobody"),
        podManagementPolicy="Parallel",
        volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": size}],
        persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete", "whenDeleted": "Delete"},
    )
    db = space.create(kinds.STATEFUL_SETS, "db", **spec)
    eventually(lambda: len(space.all(kinds.PODS)) == 2)
    space.kubectl("scale", "sts/db", "--replicas=1")
    eventually(
        lambda: list(map(name_of, space.all(kinds.PERSISTENT_VOLUME_CLAIMS))) == ["data-db-0"]
    )
    space.client.delete(kinds.STATEFUL_SETS, key_of(db))
    eventually(lambda: not space.all(kinds.PERSISTENT_VOLUME_CLAIMS))


def test_a_daemon_set_covers_the_nodes_and_kubectl_rolls_it_back(space):
    nodes = ["node-1", "node-2", "node-3"]
    term = {
        "matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": nodes}]
    }
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    pods = template(affinity={"nodeAffinity": required})
    surging = {"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}}
    ds = space.create(
        kinds.DAEMON_SETS, "agent", selector=SELECTOR, template=pods, updateStrategy=surging
    )
    space.kubectl("rollout", "status", "ds/agent")
    assert sorted(map(node_name, space.all(kinds.PODS))) == nodes
    space.client.patch(kinds.DAEMON_SETS, key_of(ds), {"spec": {"template": template("2")}})
    space.kubectl("rollout", "status", "ds/agent")
    assert list(space.versions().values()) == ["2"] * 3
    space.kubectl("rollout", "undo", "ds/agent")
    space.kubectl("rollout", "status", "ds/agent")
    assert list(space.versions().values()) == ["1"] * 3


def test_jobs_complete_fail_expire_and_are_left_to_their_own_managers(space):
    space.create(kinds.JOBS, "foreign", template=exiting(0), managedBy="example.com/queue")
    space.create(
        kinds.JOBS,
        "good",
        template=exiting(0),
        completionMode="Indexed",
        completions=3,
        parallelism=2,
    )
    rule = {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}}
    space.create(kinds.JOBS, "bad", template=exiting(42), podFailurePolicy={"rules": [rule]})
    good = space.until(kinds.JOBS, "good", lambda now: holds(now, "Complete"))
    assert (good["status"]["succeeded"], good["status"]["completedIndexes"]) == (3, "0-2")
    bad = space.until(kinds.JOBS, "bad", lambda now: holds(now, "Failed"))
    assert (bad["status"]["failed"], condition(bad, "Failed")["reason"]) == (1, "PodFailurePolicy")
    space.client.patch(kinds.JOBS, key_of(good), {"spec": {"ttlSecondsAfterFinished": 0}})
    eventually(lambda: list(map(name_of, space.all(kinds.JOBS))) == ["bad", "foreign"])
    assert [controller_of(pod)["name"] for pod in space.all(kinds.PODS)] == ["bad"]
    assert space.all(kinds.JOBS)[1]["status"] == {}


@pytest.mark.parametrize("pods", [{}, {"schedulerName": "nobody"}], ids=["running", "unplaced"])
@pytest.mark.parametrize("grace_seconds", [0, 30])
def test_a_job_that_waits_for_a_deleted_pod_to_stop_gets_to_see_it(space, pods, grace_seconds):
    space.create(
        kinds.JOBS,
        "work",
        template=template(restartPolicy="Never", **pods),
        podReplacementPolicy="Failed",
    )
    (pod,) = eventually(lambda: space.all(kinds.PODS))
    space.client.delete(kinds.PODS, key_of(pod), grace_seconds=grace_seconds)
    space.until(kinds.JOBS, "work", lambda now: now["status"].keys() & {"failed", "succeeded"})
    eventually(lambda: space.client.find(kinds.PODS, key_of(pod)) is None)


def test_a_bare_delete_orphans_the_pods_of_the_old_kinds_and_no_finalizer_stays(space):
    job = space.create(kinds.JOBS, "work", template=template("job", restartPolicy="Never"))
    old = space.create(kinds.REPLICATION_CONTROLLERS, "old", template=template("old"))
    eventually(lambda: sorted(space.versions().values()) == ["job", "old"])
    space.client.delete(kinds.JOBS, key_of(job))
    space.client.delete(kinds.REPLICATION_CONTROLLERS, key_of(old))

    def left_alone():
        pods = space.all(kinds.PODS)
        return [(controller_of(p), dig(p, "metadata.finalizers")) for p in pods] == [
            (None, None)
        ] * 2

    eventually(left_alone)


def test_workloads_whose_pods_are_refused_say_so_and_recover(space):
    def pods(name, **spec):
        return template(name, serviceAccountName="late", schedulerName="nobody", **spec)

    def selecting(name):
        return {"selector": {"matchLabels": {"version": name}}, "template": pods(name)}

    refused = {
        kinds.STATEFUL_SETS: selecting("a"),
        kinds.DAEMON_SETS: selecting("b"),
        kinds.REPLICATION_CONTROLLERS: {"template": pods("c")},
        kinds.JOBS: {"template": pods("d", restartPolicy="Never")},
    }
    for kind, spec in refused.items():
        space.create(kind, "x", **spec)
    for kind in refused:
        now = space.until(kind, "x", lambda now: holds(now, "ReplicaFailure"))
        assert "late" in condition(now, "ReplicaFailure")["message"]
    space.client.create(
        kinds.SERVICE_ACCOUNTS, {"metadata": {"namespace": space.name, "name": "late"}}
    )
    for kind in refused:
        space.until(kind, "x", lambda now: not holds(now, "ReplicaFailure"))
    assert {labels_of(pod)["version"] for pod in space.all(kinds.PODS)} == set("abcd")


def test_a_cron_job_runs_and_keeps_its_record_when_its_history_is_gone(space):
    job = {"spec": {"template": exiting(0)}}
    space.create(
        kinds.CRON_JOBS, "tick", schedule="@every 1s", jobTemplate=job, successfulJobsHistoryLimit=0
    )
    cron = space.until(kinds.CRON_JOBS, "tick", lambda now: dig(now, "status.lastSuccessfulTime"))
    space.client.patch(kinds.CRON_JOBS, key_of(cron), {"spec": {"suspend": True}})
    eventually(lambda: not space.all(kinds.JOBS) and not space.all(kinds.PODS))
    assert "True" in space.kubectl("get", "cj").split()
