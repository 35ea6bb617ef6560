"""Autoscaling and right-sizing under real load. All of it starts together, and is then awaited."""

import pytest
from support.autoscalers import HASTY, Scaling, of_metric
from support.clusters import ROOT

from wherry.api.kinds import HORIZONTAL_POD_AUTOSCALERS
from wherry.api.quantity import milli, whole
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

pytestmark = pytest.mark.timeout(300)

MEBIBYTE = 2**20
HOLD = "dd if=/dev/zero bs=64M count=1 | sleep 1000"  # Nobody reads, so it keeps its buffer.
SCRAPE = {"prometheus.io/scrape": "true", "prometheus.io/port": "8080"}


@pytest.fixture(scope="module")
def scaling(cluster):
    with scratch_namespace(cluster.client) as namespace:
        scaling = Scaling(cluster, namespace)
        assert scaling.wherry("apply", "-f", ROOT / "examples/autoscaling.yaml").err == ""
        hasty = {"spec": {"behavior": HASTY}}
        cluster.client.patch(HORIZONTAL_POD_AUTOSCALERS, scaling.key("shop"), hasty)
        scaling.wherry("scale", "deployment/visitor", "--replicas=1")

        serve = "echo queue_length 30 >/www/metrics; exec hello"
        scaling.deploy("worker", annotations=SCRAPE, command=["sh", "-c", serve])
        scaling.autoscale("worker", of_metric("Pods", averageValue="20"), maxReplicas=2)

        spin = ["sh", "-c", f"{HOLD} & while :; do :; done"]
        scaling.deploy("steady", command=spin, resources={"limits": {"cpu": "100m"}})
        scaling.size("steady", mode="Off")
        greedy = ["sh", "-c", "sleep 6; exec dd if=/dev/zero of=/dev/null bs=64M"]
        scaling.deploy("greedy", command=greedy, resources={"limits": {"memory": "32Mi"}})
        yield scaling


def test_a_deployment_grows_under_load_and_shrinks_after_it(scaling):
    eventually(lambda: scaling.replicas("shop") > 1, 120)
    scaling.wherry("scale", "deployment/visitor", "--replicas=0")
    scaling.reaches("shop", 1)
    eventually(lambda: "New size: 1; reason: All metrics" in scaling.events("SuccessfulRescale"))
    assert "(percentage of request) above target: ceil(" in scaling.events("SuccessfulRescale")


def test_a_deployment_grows_with_a_scraped_metric(scaling):
    scaling.reaches("worker", 2)
    eventually(lambda: "ceil(1 pod * 30 / 20) = 2" in scaling.events("SuccessfulRescale"))


def test_the_recommendation_matches_a_known_load(scaling):
    def matches():
        target = (scaling.recommended("steady") or {}).get("target", {})
        assert 100 <= milli(target.get("cpu", "0")) <= 135, target  # 100m, and the margin of 15%.
        assert 73 <= whole(target["memory"]) / MEBIBYTE <= 85, target
        return True

    eventually(matches, 120)
    steady = scaling.rightsize()["steady"]
    assert steady["throttledShare"] > 0.2
    assert milli(steady["suggested"]["limits"]["cpu"]) >= 200


def test_an_oom_kill_raises_the_suggestion_without_any_autoscaler(scaling):
    eventually(lambda: scaling.rightsize()["greedy"].get("oomKills"), 120)
    assert scaling.rightsize()["greedy"]["suggested"]["requests"]["memory"] == "152Mi"
    assert "OOM kill" in scaling.wherry("rightsize").out
