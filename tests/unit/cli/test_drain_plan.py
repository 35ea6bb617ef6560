from datetime import UTC, datetime

import pytest

from wherry.cli.drain_plan import Consent, plan

NOW = datetime(2030, 1, 1, tzinfo=UTC)
SCRATCH = [{"name": "v", "emptyDir": {}}]


def pod(owner="ReplicaSet/web", phase="Running", volumes=(), **metadata):
    kind, _, name = owner.partition("/")
    owners = [{"kind": kind, "name": name, "controller": True}] if owner else []
    metadata |= {"namespace": "n", "name": "p", "ownerReferences": owners}
    return {"metadata": metadata, "spec": {"volumes": volumes}, "status": {"phase": phase}}


@pytest.mark.parametrize(
    ("given", "consent", "removed", "obstacle"),
    [
        (pod(), {}, True, ""),
        (pod(""), {}, False, "--force"),
        (pod(""), {"force": True}, True, ""),
        (pod("", "Succeeded", SCRATCH), {}, True, ""),
        (pod(volumes=SCRATCH), {"force": True}, False, "--delete-emptydir-data"),
        (pod(volumes=SCRATCH), {"lose_data": True}, True, ""),
        (pod("DaemonSet/live"), {"force": True}, False, "--ignore-daemonsets"),
        (pod("DaemonSet/live", volumes=SCRATCH), {"ignore_daemon_sets": True}, False, ""),
        (pod("DaemonSet/gone"), {"ignore_daemon_sets": True}, False, "not found"),
        (pod("DaemonSet/gone"), {"force": True}, True, ""),
        (pod("", annotations={"kubernetes.io/config.mirror": "x"}), {}, False, ""),
        (pod(deletionTimestamp="2029-12-31T23:00:00Z"), {"stuck_seconds": 60}, False, ""),
    ],
)
def test_what_a_drain_does_with_a_pod(given, consent, removed, obstacle):
    todo = plan([given], Consent(**consent), lambda key: key.name == "live", NOW)
    assert bool(todo.remove) == removed
    assert [obstacle in each for each in todo.obstacles] == [True] * bool(obstacle)
