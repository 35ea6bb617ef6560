"""Measuring: the cgroup files of both versions, and what the kubelet must remember itself."""

from dataclasses import replace
from unittest.mock import Mock

import pytest
from support.kubelet import a_pod, a_run, facts_of

from wherry.kubelet.linux.cgroups import read_cgroup
from wherry.kubelet.pretence import USAGE
from wherry.kubelet.runtime import Reading
from wherry.kubelet.usage import Sampler

VERSION_1 = {
    "cpuacct/a/cpuacct.usage": "1500000000\n",
    "cpu/a/cpu.stat": "nr_periods 20\nnr_throttled 5\nthrottled_time 250000000\n",
    "memory/a/memory.usage_in_bytes": "100\n",
    "memory/a/memory.stat": "rss 1\ntotal_rss 60\ntotal_cache 40\ntotal_inactive_file 30\n",
    "memory/a/memory.oom_control": "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n",
}
VERSION_2 = {
    "cgroup.controllers": "cpu memory\n",
    "a/cpu.stat": "usage_usec 1500000\nnr_periods 20\nnr_throttled 5\nthrottled_usec 250000\n",
    "a/memory.current": "100\n",
    "a/memory.stat": "anon 60\nfile 40\ninactive_file 30\n",
    "a/memory.events": "max 9\noom 3\noom_kill 2\n",
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2], ids=["v1", "v2"])
def test_both_versions_read_alike(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert read_cgroup(tmp_path, "a") == Reading(1.5, 70, 100, 60, 40, 20, 5, 0.25, 2)
    assert read_cgroup(tmp_path, "gone") is None


def test_an_oom_kill_counts_once_and_outlives_its_cgroup():
    sampler, worker, meter = Sampler(), Mock(pod=a_pod()), Mock()
    kubelet = Mock(workers={"uid": worker}, runtime=Mock(meter=meter))
    meter.reading_of_node.return_value = Reading()

    def kills(counted, *runs):
        worker.facts, meter.reading_of.return_value = facts_of(*runs), Reading(oom_kills=counted)
        return sampler.sample(kubelet, 0).pods[0].oom_kills

    def killed(attempt):
        run = a_run(code=137, attempt=attempt)
        return replace(run, exit=replace(run.exit, reason="OOMKilled"))

    assert kills(0, a_run()) == {}
    assert kills(1, a_run()) == {"main": 1}
    assert kills(0, killed(0)) == {"main": 1}
    assert kills(0, killed(1), killed(0)) == {"main": 2}
    assert kills(0, a_run(attempt=2), killed(1)) == {"main": 2}


@pytest.mark.parametrize("text", ["lots", "cpu=-1", "disk=1", "throttled=2", "cpu=1,", ""])
def test_a_pretence_that_makes_no_sense_is_complained_of_once(text):
    worker = Mock(pod=a_pod(metadata={"annotations": {USAGE: text}}), facts=facts_of(a_run()))
    sampler, kubelet = Sampler(), Mock(workers={"uid": worker}, runtime=Mock(meter=None))
    assert [sampler.sample(kubelet, now).pods for now in (1, 2)] == [[], []]
    (complaint,) = kubelet.context.events.warning.call_args_list
    assert "must be like cpu=250m" in complaint.args[2]
