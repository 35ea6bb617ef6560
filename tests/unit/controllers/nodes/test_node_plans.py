from ipaddress import IPv4Network

import pytest
from support.placement import a_node, a_pod, at, deleting, stamp, taint

from wherry.controllers.nodes import condition_taints, eviction, pod_garbage
from wherry.controllers.nodes.eviction import Eviction
from wherry.controllers.nodes.pod_ranges import Blocks
from wherry.rules.fencing import FENCE, FENCED_BOOT_ANNOTATION
from wherry.rules.taints import (
    LONGEST_SECONDS,
    NOT_READY,
    OUT_OF_SERVICE,
    UNREACHABLE,
    UNSCHEDULABLE,
)

BLOCKS = Blocks(IPv4Network("10.244.0.0/22"))


@pytest.mark.parametrize(
    ("ranges", "held"),
    [
        ([], []),
        (["10.244.2.0/24"], [2]),
        (["10.244.2.0/23"], [2, 3]),
        (["10.244.1.128/25"], [1]),
        (["10.0.0.0/8"], [0, 1, 2, 3]),
        (["fd00::/64", "192.168.0.0/24"], []),
    ],
)
def test_a_range_holds_every_block_that_it_overlaps(ranges, held):
    assert BLOCKS.held_by(a_node(podCIDRs=ranges)) == held


def test_blocks_are_given_in_turn_until_none_is_left():
    assert BLOCKS.cidr(BLOCKS.first_free({3}.__contains__, 2)) == "10.244.2.0/24"
    assert BLOCKS.first_free({2, 3}.__contains__, 2) == 0
    assert BLOCKS.first_free({0, 1, 2, 3}.__contains__, 2) is None


@pytest.mark.parametrize(
    ("node", "keys"),
    [
        (a_node(taints=[taint(NOT_READY)]), []),
        (a_node(ready="False", taints=[taint(NOT_READY)]), [NOT_READY]),
        (a_node(ready="Unknown", taints=[taint(NOT_READY)]), [UNREACHABLE]),
        (a_node(unschedulable=True, taints=[taint("mine")]), ["mine", UNSCHEDULABLE]),
        (a_node(taints=[taint(NOT_READY, "NoExecute")]), [NOT_READY]),
    ],
)
def test_conditions_are_mirrored_and_then_left(node, keys):
    taints = condition_taints.plan(node, at(0))
    assert [each["key"] for each in taints] == keys
    assert (
        condition_taints.plan({**node, "spec": {**node["spec"], "taints": taints}}, at(9)) == taints
    )


def patient(seconds=None, key="k"):
    toleration = {"key": key, "operator": "Exists"}
    return a_pod(
        tolerations=[toleration | ({} if seconds is None else {"tolerationSeconds": seconds})]
    )


def tainted(added=None):
    return a_node(
        taints=[taint("k", "NoExecute", **({} if added is None else {"timeAdded": stamp(added)}))]
    )


def bound_at(seconds, pod):
    scheduled = {"type": "PodScheduled", "lastTransitionTime": stamp(seconds)}
    return {**pod, "status": {"conditions": [scheduled]}}


FENCED = a_node(taints=[FENCE], notes={FENCED_BOOT_ANNOTATION: "one"})
NOW, FORCED = Eviction(at(5)), Eviction(at(5), forced=True)
CASES = {  # We first saw the taint at 0, and it is now 5.
    "NoSchedule evicts nobody": (a_pod(), a_node(taints=[taint("k")]), None),
    "untolerated": (a_pod(), tainted(), NOW),
    "tolerated for ever": (patient(), tainted(), None),
    "negative seconds": (patient(-1), tainted(), NOW),
    "counted from first sight": (patient(10), tainted(), Eviction(at(10))),
    "counted on through our restart": (patient(300), tainted(-101), Eviction(at(200))),
    "a grace period after our restart": (patient(300), tainted(-900), Eviction(at(40))),
    "a time in the future is not believed": (patient(60), tainted(900), Eviction(at(60))),
    "a newcomer gets its whole time": (bound_at(3, patient(60)), tainted(), Eviction(at(64))),
    "no overflow": (patient(2**63 - 1), tainted(), Eviction(at(LONGEST_SECONDS))),
    "terminating is left to the kubelet": (deleting(a_pod()), tainted(), None),
    "fenced": (patient(300, NOT_READY), FENCED, FORCED),
    "fenced, and tolerated": (patient(key=OUT_OF_SERVICE), FENCED, None),
    "fenced, tolerated and terminating": (deleting(patient(key=OUT_OF_SERVICE)), FENCED, FORCED),
    "forced only once": (deleting(a_pod(), 0), FENCED, None),
    "out of service by hand, yet Ready": (a_pod(), a_node(taints=[FENCE]), NOW),
    "out of service by hand": (a_pod(), a_node(ready="Unknown", taints=[FENCE]), FORCED),
}


@pytest.mark.parametrize(("pod", "node", "expected"), CASES.values(), ids=CASES)
def test_eviction(pod, node, expected):
    assert eviction.plan(pod, node, {"k": at(0), OUT_OF_SERVICE: at(0)}, 40, at(5)) == expected


@pytest.mark.parametrize(
    ("pod", "node", "expected"),
    [
        (a_pod(), None, False),
        (deleting(a_pod()), None, True),
        (deleting(a_pod(nodeName="a"), 0), a_node(ready="Unknown"), False),
        (deleting(a_pod(nodeName="a"), 0), FENCED, True),
    ],
)
def test_abandoned_pods(pod, node, expected):
    assert pod_garbage.is_abandoned(pod, node) is expected


def test_of_too_many_finished_pods_the_evicted_go_first_and_then_the_oldest():
    new, old, evicted = a_pod("new"), a_pod("old"), {**a_pod(), "status": {"reason": "Evicted"}}
    old["metadata"]["creationTimestamp"] = stamp(-2000)
    assert pod_garbage.surplus([new, old, evicted], 1) == [evicted, old]
    assert pod_garbage.surplus([new], 2) == []
