"""Run `pytest` in this folder. It needs the program etcd, and no Docker."""

import subprocess
import sys

import pytest
import websites

from wherry.api.kinds import PODS
from wherry.api.objects import Key, dig
from wherry.testing.waiting import eventually


@pytest.fixture
def controller(wherry_kubeconfig):
    with subprocess.Popen([sys.executable, websites.__file__]) as process:
        yield
        process.terminate()


def test_a_website_gets_its_pods_and_takes_them_along(controller, wherry_client, wherry_namespace):
    client, kind, key = wherry_client, websites.WEBSITES, Key(wherry_namespace, "shop")
    head = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": key._asdict()}
    client.create(kind, {**head, "spec": {"copies": 2}})
    eventually(lambda: dig(client.get(kind, key), "status.ready") == 2)

    client.delete(kind, key)
    eventually(lambda: not client.list(PODS, namespace=wherry_namespace).items)
