"""The Redis example as its README runs it, on a cluster of its own: that one has to be stopped."""

import pytest
from support.clusters import ROOT, Shell, await_pods

from wherry.api.kinds import PODS
from wherry.api.objects import Key, uid_of
from wherry.cluster.base_image import ensure_base
from wherry.testing.waiting import eventually

EXAMPLE, IMAGE = ROOT / "examples/redis", "wherry/redis:1"


@pytest.mark.timeout(600)  # The first build fetches packages.
def test_its_data_outlives_the_pod_and_a_restart_of_the_cluster(docker_engine, tmp_path):
    base = {"BASE": ensure_base(docker_engine, print)}
    docker_engine.images.build(
        path=str(EXAMPLE), tag=IMAGE, buildargs=base, network_mode="host", forcerm=True
    )
    shell = Shell(tmp_path)

    def redis(*words):
        return shell.run("exec", "redis-0", "--", "redis-cli", "-e", *words).strip()

    with shell.cluster("--nodes", 1) as client:
        shell.run("image", "load", "--name", shell.name, IMAGE)
        shell.run("apply", "-f", EXAMPLE / "redis.yaml")
        (first,) = await_pods(client, "default", 1)
        assert redis("set", "greeting", "hello") == "OK"

        client.delete(PODS, Key("default", "redis-0"))
        (second,) = await_pods(client, "default", 1)
        assert uid_of(second) != uid_of(first)
        assert redis("append", "greeting", " again") == "11"

        shell.run("stop", "--name", shell.name)
        shell.run("start", "--name", shell.name)
        assert eventually(lambda: redis("get", "greeting"), 90) == "hello again"
