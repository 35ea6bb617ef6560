"""`wherry status`, and `wherry logs` for components."""

import json

import pytest
from support.clusters import Shell, deploy_example

from wherry.testing.clusters import local_cluster


def test_status_and_logs_from_health_to_an_api_that_is_down(etcd, tmp_path):
    shell = Shell(tmp_path)
    with local_cluster(tmp_path / "clusters", simulated=1) as cluster:
        found = json.loads(shell.run("status", "-o", "json"))
        assert found["leaders"] == {role: role for role in ("etcd", "controllers", "scheduler")}
        deploy_example(cluster.client, "default")
        shell.run("logs", "--export", "well")
        assert len(json.loads((tmp_path / "well/pods.json").read_text())) == 3
        assert len(list(tmp_path.glob("well/pods/default/*/*.log"))) == 3
        assert "is not empty" in shell.run("logs", "--export", "well", status=1)

        cluster.kill("scheduler")
        assert f"wherry start --name {cluster.name}" in shell.run("status", status=3)
        assert "leading" in shell.run("logs", "--component", "scheduler-1", "--follow")
        assert "only: etcd, apiserver" in shell.run("logs", "--component", "../x", status=1)

        cluster.kill("apiserver")
        assert "the API is down" in shell.run("logs", "--export", "broken")
        assert "loaded revision" in (tmp_path / "broken/apiserver.log").read_text()
        found = json.loads((tmp_path / "broken/status.json").read_text())
        assert (found["health"], found["etcd"]["quorum"]) == ("down", True)


@pytest.mark.parametrize("flags", ["web --component etcd", "--component etcd --export here"])
def test_a_components_log_takes_no_other_subject(tmp_path, flags):
    assert "--component" in Shell(tmp_path).run("logs", *flags.split(), status=1)
