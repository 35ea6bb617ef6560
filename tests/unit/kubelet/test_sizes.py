"""What a node grants of a resize, and what the plan and the status make of it."""

import pytest
from support.kubelet import a_pod, a_run, at, container, facts_of, sized

from wherry.api.objects import condition
from wherry.kubelet.facts import Setback
from wherry.kubelet.plan import Resize, next_actions
from wherry.kubelet.sizes import Grant
from wherry.kubelet.status import pod_status

NODE = {"status": {"allocatable": {"cpu": "4", "pods": "10"}}}


@pytest.mark.parametrize(
    ("wanted", "used", "granted", "reason"),
    [
        pytest.param("3", 1000, "3", None, id="fits"),
        pytest.param("3", 1001, "2", "Deferred", id="the node is too full"),
        pytest.param("5", 0, "2", "Infeasible", id="the node is too small"),
        pytest.param("1", 9000, "1", None, id="it may always shrink"),
    ],
)
def test_a_restarted_kubelet_takes_the_grant_from_the_status(wanted, used, granted, reason):
    status = {"containerStatuses": [{"name": "main", "resources": sized(cpu="2")}]}
    pod = a_pod(container(resources=sized(cpu=wanted)), status=status)
    grant = Grant(pod)
    grant.review(pod, NODE, lambda: {"cpu": used})
    assert grant.applied_to(pod)["spec"]["containers"][0]["resources"] == sized(cpu=granted)
    assert (grant.footprint["cpu"], grant.refusal.get("reason")) == (int(granted) * 1000, reason)


def test_until_a_run_has_its_new_size_the_status_tells_the_old_one_and_why():
    pod, run = a_pod(container(resources=sized(memory="8Mi"))), a_run()
    setbacks = {"resize/main": Setback("Error", "it uses more", at(1), at(9))}
    facts = facts_of(run, sizes={("main", 0): sized(memory="1Gi")}, setbacks=setbacks)
    plan = list(next_actions(pod, facts, at(2)))
    status = pod_status(pod, facts, plan, "", at(2))
    assert plan == [Resize(run)]
    assert status["containerStatuses"][0]["resources"] == sized(memory="1Gi")
    assert condition({"status": status}, "PodResizeInProgress")["message"] == "it uses more"
