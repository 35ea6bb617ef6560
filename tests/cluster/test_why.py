"""The shared cluster is broken in many ways at once, and `wherry why` names each cause.

`pytest -rP` shows what it says of each.
"""

import json
import shlex
from dataclasses import replace

import pytest
from support.access import Access, rule
from support.breakages import BREAKAGES, PASSWORD, broken, named, why
from support.commands import run_wherry

from wherry.api import times
from wherry.api.kinds import DEPLOYMENTS
from wherry.api.objects import Key
from wherry.cli.why.explain import explain
from wherry.cli.why.live import LiveView
from wherry.client.blocking import BlockingClient
from wherry.testing.waiting import eventually

CHANGES = ("patch", "label", "create", "scale")


@pytest.fixture(scope="module")
def places(cluster):
    with broken(cluster.client, BREAKAGES) as namespaces:
        yield namespaces


@pytest.mark.parametrize("name", BREAKAGES)
def test_why_names_the_cause_and_a_fix_that_the_server_accepts(cluster, places, name):
    finding = named(cluster.kubeconfig, places[name], name)
    assert finding["fixes"]
    assert PASSWORD not in json.dumps(finding)
    for words in (shlex.split(each["command"]) for each in finding["fixes"]):
        stdin, words = (words[1], words[3:]) if words[:1] == ["echo"] else ("", words)
        if words[:1] == ["wherry"] and words[1] in CHANGES:
            flags = "--dry-run=server", "--kubeconfig", cluster.kubeconfig
            said = run_wherry(*words[1:], *flags, stdin=stdin.encode())
            assert said.code == 0, (words, said.err)


def test_a_healthy_pod_gets_one_line(cluster, places):
    eventually(lambda: why(cluster.kubeconfig, places["web"], "pod/web").code == 0, 60)
    said = why(cluster.kubeconfig, places["web"], "pod/web")
    assert (said.code, said.out.count("\n")) == (0, 1)
    assert said.out.startswith("✓ pod/web is running and ready on node-")


def test_the_namespace_as_a_whole_has_every_cause_and_nothing_that_acts(cluster, places):
    here = [name for name, each in BREAKAGES.items() if not each.alone and "--" not in each.subject]

    def covered():
        [report] = json.loads(why(cluster.kubeconfig, places["web"], "-o", "json").out)["reports"]
        found = {
            (p[0]["name"], each["cause"]) for each in report["findings"] for p in each["paths"]
        }
        assert {(name, BREAKAGES[name].cause) for name in here} - found == set()
        said = why(cluster.kubeconfig, places["web"])
        assert "^[[2Jstarting" in said.out
        return said

    said = eventually(covered, 60)
    assert said.code == 3
    assert "\x1b" not in said.out
    assert PASSWORD not in said.out


def test_a_log_is_held_back_from_someone_who_may_not_read_its_pods_secrets(cluster, places):
    access = Access(cluster, places["crash"])
    access.account("viewer", rule("get list", "pods pods/log"), rule("get list", "*", "apps"))
    config = replace(cluster.config, token=access.token("viewer").json()["status"]["token"])
    access.close()
    deployment = cluster.client.get(DEPLOYMENTS, Key(places["crash"], "crash"))

    def asked():
        with BlockingClient(config) as client:
            text = json.dumps(explain(LiveView(client), deployment, times.now()).as_json())
        assert "exits with code 3" in text
        return text

    text = eventually(asked, 60)
    assert "held back" in text
    assert PASSWORD not in text
    assert "cannot log in" not in text
