import random

import pytest
from support.kubelet import a_pod, container

from wherry.kubelet.addresses import gateway, next_address
from wherry.kubelet.admission import refusals
from wherry.kubelet.runtime import RuntimeFailure

NODE = {"metadata": {"name": "n"}, "status": {"allocatable": {"cpu": "1", "pods": "2"}}}
LISTENER = container(ports=[{"containerPort": 1, "hostPort": 80}])


@pytest.mark.parametrize(
    ("pod", "used", "reason"),
    [
        (a_pod(container(resources={"requests": {"cpu": "600m"}})), {"cpu": 400}, None),
        (a_pod(container(resources={"requests": {"cpu": "601m"}})), {"cpu": 400}, "OutOfcpu"),
        (a_pod(), {"pods": 2}, "OutOfpods"),
        (a_pod(nodeSelector={"a": "b"}), {}, "NodeAffinity"),
        (a_pod(LISTENER), {}, "NodePorts"),
        (a_pod(os={"name": "windows"}), {}, "PodOSNotSupported"),
        (a_pod(securityContext={"sysctls": [{"name": "net/ipv4/tcp_syncookies"}]}), {}, None),
        (a_pod(securityContext={"sysctls": [{"name": "kernel.msgmax"}]}), {}, "SysctlForbidden"),
    ],
)
def test_refusals(pod, used, reason):
    found = [each.reason for each in refusals(pod, NODE, used, [a_pod(LISTENER)["spec"]])]
    assert found == ([reason] if reason else [])


def test_addresses_are_unique_and_not_reused_at_once():
    chance, taken, last = random.Random(1), set(), ""
    for _ in range(200):
        address = next_address("10.244.1.0/28", taken, last)
        assert address not in {*taken, last, "10.244.1.0", gateway("10.244.1.0/28"), "10.244.1.15"}
        taken.add(last := address)
        if len(taken) > 10:
            taken.remove(chance.choice(sorted(taken)))
    with pytest.raises(RuntimeFailure, match="no IP addresses available"):
        next_address("10.244.1.0/30", {"10.244.1.2"})
