"""Which ports the arguments of `wherry port-forward` mean."""

import pytest

from wherry.cli.pod_choice import Chosen
from wherry.cli.port_forward import parse_pair
from wherry.failure import Failure

CONTAINER = {"ports": [{"name": "http", "containerPort": 8080}]}
POD = {"kind": "Pod", "metadata": {"name": "web"}, "spec": {"containers": [CONTAINER]}}
PORT = {"name": "www", "port": 80, "protocol": "TCP", "targetPort": "http"}
SERVICE = {"kind": "Service", "metadata": {"name": "web"}, "spec": {"ports": [PORT]}}


@pytest.mark.parametrize(
    ("named", "text", "pair"),
    [
        (POD, "90", (90, 90)),
        (POD, ":http", (0, 8080)),
        (SERVICE, "www", (80, 8080)),
        (SERVICE, "8000:80", (8000, 8080)),
    ],
)
def test_pairs(named, text, pair):
    assert parse_pair(text, Chosen(named, POD)) == pair


@pytest.mark.parametrize(
    ("named", "text", "problem"),
    [
        (POD, "80:", "remote port"),
        (POD, "70000:80", "local port"),
        (POD, "www", "does not have a named port"),
        (SERVICE, "8080", "does not have a service port"),
    ],
)
def test_bad_pairs(named, text, problem):
    with pytest.raises(Failure, match=problem):
        parse_pair(text, Chosen(named, POD))
