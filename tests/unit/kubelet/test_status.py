from dataclasses import replace

import pytest
from support.kubelet import WELL, a_pod, a_run, at, container, facts_of, of, sidecar

from wherry.api.objects import condition, holds
from wherry.kubelet.context import Settings
from wherry.kubelet.facts import Health, status_of
from wherry.kubelet.node import Troubles, node_status
from wherry.kubelet.plan import ending_of, next_actions
from wherry.kubelet.probes import first_health
from wherry.kubelet.runtime import Machine
from wherry.kubelet.status import pod_status

HOOKED = container(lifecycle={"postStart": {"sleep": {"seconds": 1}}})
DELETING = {"deletionTimestamp": "x"}


def reported(pod, facts, now=2):
    facts = replace(facts, ending=ending_of(pod, facts, at(now)))
    plan = list(next_actions(pod, facts, at(now)))
    return {**pod, "status": pod_status(pod, facts, plan, "172.30.0.2", at(now))}


@pytest.mark.parametrize(
    ("pod", "facts", "phase", "state", "ready"),
    [
        (a_pod(), facts_of(sandbox=None), "Pending", "ContainerCreating", "ContainersNotReady"),
        (
            a_pod(initContainers=[container("i")]),
            facts_of(a_run("i")),
            "Pending",
            "PodInitializing",
            "ContainersNotReady",
        ),
        (
            a_pod(HOOKED),
            facts_of(a_run(), health={"main": Health()}),
            "Pending",
            "ContainerCreating",
            "ContainersNotReady",
        ),
        (a_pod(), facts_of(a_run()), "Running", None, None),
        (
            a_pod(),
            facts_of(a_run(code=1, crashes=2)),
            "Running",
            "CrashLoopBackOff",
            "ContainersNotReady",
        ),
        (
            a_pod(readinessGates=[{"conditionType": "g"}]),
            facts_of(a_run()),
            "Running",
            None,
            "ReadinessGatesNotReady",
        ),
        (
            a_pod(restartPolicy="Never"),
            facts_of(a_run(code=0)),
            "Succeeded",
            "Completed",
            "PodCompleted",
        ),
        (
            a_pod(restartPolicy="Never", initContainers=[sidecar("s")]),
            facts_of(a_run("s"), a_run(code=0)),
            "Running",
            "Completed",
            "ContainersNotReady",
        ),
        (
            a_pod(restartPolicy="Never", initContainers=[container("i")]),
            facts_of(a_run("i", 4)),
            "Failed",
            "PodInitializing",
            "PodFailed",
        ),
        (a_pod(metadata=DELETING), facts_of(a_run(code=137)), "Failed", "Error", "PodFailed"),
        (
            a_pod(status={"phase": "Failed"}),
            facts_of(a_run(code=0)),
            "Failed",
            "Completed",
            "PodFailed",
        ),
    ],
)
def test_phase_state_and_readiness(pod, facts, phase, state, ready):
    now = reported(pod, facts)
    (details,) = of(now, "state").values()
    assert (now["status"]["phase"], details.get("reason")) == (phase, state)
    assert (condition(now, "Ready").get("reason"), holds(now, "Ready")) == (ready, ready is None)
    assert reported(now, facts, now=3) == now, "a settled pod must cause no more writes"


def test_a_waiting_container_shows_its_last_run():
    now = reported(a_pod(), facts_of(a_run(code=9, attempt=5, crashes=5), a_run(code=1, attempt=4)))
    assert (of(now, "restartCount"), of(now, "lastState.terminated.exitCode")) == (5, 9)
    assert of(now, "state.waiting.message").startswith("back-off 2m40s restarting failed container")


def test_readiness_that_a_controller_took_away_comes_back_and_other_conditions_stay():
    foreign = {"type": "example.com/open", "status": "True"}
    status = {"reason": "NodeLost", "conditions": [foreign, {"type": "Ready", "status": "False"}]}
    now = reported(a_pod(status=status), facts_of(a_run()))
    assert holds(now, "Ready")
    assert foreign in now["status"]["conditions"]
    assert "reason" not in now["status"]


def test_a_new_kubelet_takes_over_the_health_of_the_same_run_only():
    probed = container(startupProbe={}, readinessProbe={})
    said = status_of(reported(a_pod(probed), facts_of(a_run()))["status"], "main")
    assert first_health(probed, a_run(), said) == WELL
    assert first_health(probed, a_run(attempt=1), said) == Health(hooked=True)


def test_a_node_is_ready_once_it_has_a_pod_range_and_keeps_extended_resources():
    settings, machine = Settings("n", "ip", 1), Machine({"bootID": "b"}, {"cpu": "2"}, frozenset())

    def posted(node, now):
        return {**node, "status": node_status(node, settings, machine, Troubles(), at(now))}

    node = posted({"status": {"capacity": {"cpu": "9", "example.com/gpu": "1"}}}, 0)
    assert not holds(node, "Ready")
    node = posted({**node, "spec": {"podCIDR": "10.244.0.0/24"}}, 1)
    assert holds(node, "Ready")
    assert node["status"]["allocatable"] == {"cpu": "2", "example.com/gpu": "1"}
    assert posted(node, 99) == node
