"""An etcd that fills up, and one that is the user's."""

import asyncio
from itertools import count

from support.clusters import Shell
from support.wire import Wire, config_map, etcd_url, names, refusal

from wherry.api.kinds import CONFIG_MAPS
from wherry.apiserver.etcd.client import Etcd, Transaction
from wherry.cluster.probes import etcd_members
from wherry.testing.clusters import local_cluster
from wherry.testing.waiting import eventually

MAPS = "/api/v1/namespaces/default/configmaps"
LARGE = "x" * 900_000
STORE = ["etcd", "etcd-2", "etcd-3", "apiserver", "gateway"]


def test_a_full_etcd_says_so_takes_deletes_and_recovers(etcd, tmp_path):
    with (
        local_cluster(tmp_path, only=STORE, ha=True, etcd_quota_mib=8) as cluster,
        Wire(cluster.config) as wire,
    ):
        made = []
        for name in (f"large-{n}" for n in count()):
            if not (reply := wire.post(MAPS, json=config_map(name, LARGE))).is_success:
                break
            made.append(name)
        assert refusal(reply) == (503, "ServiceUnavailable")
        assert "space quota" in reply.json()["message"]
        assert sorted(names(wire.ok("GET", MAPS))) == sorted(made)

        for name in made:
            eventually(lambda name=name: wire.delete(f"{MAPS}/{name}").status_code in (200, 404))
        eventually(lambda: wire.post(MAPS, json=config_map("again", LARGE)).is_success, 60)
        eventually(
            lambda: not any(each.full or each.trouble for each in etcd_members(cluster.runner))
        )
        assert names(wire.ok("GET", MAPS)) == ["again"]


def test_history_alone_never_keeps_etcd_full(etcd, tmp_path):
    with (
        local_cluster(tmp_path, only=["etcd", "apiserver"], etcd_quota_mib=8) as cluster,
        Wire(cluster.config) as wire,
    ):
        wire.ok("POST", MAPS, config_map("busy"))
        for n in range(15):
            changed = config_map("busy", f"{n}{LARGE}")
            eventually(lambda changed=changed: wire.put(f"{MAPS}/busy", json=changed).is_success)
        assert "defragmented etcd" in cluster.runner.log("apiserver", None)


def test_an_outside_etcd_is_used_only_if_it_is_this_clusters_alone(etcd, tmp_path):
    shell = Shell(tmp_path)
    shell.env["DOCKER_HOST"] = f"unix://{tmp_path}/none"
    with local_cluster(tmp_path / "theirs", only=["etcd", "apiserver"]) as theirs:
        theirs.kill("apiserver")
        folder, url = theirs.credentials("apiserver"), etcd_url(theirs)
        flags = ["--no-docker", "--simulated=0", f"--etcd-servers={url}"]
        flags += [f"--etcd-cafile={folder}/etcd-ca.crt", f"--etcd-keyfile={folder}/etcd-client.key"]
        flags += [f"--etcd-certfile={folder}/etcd-client.crt"]

        def refusal_of_up():
            try:
                return shell.up(*flags, status=1)
            finally:
                shell.run("down", "--name", shell.name)

        async def empty_it():
            async with Etcd([url], folder) as store:
                keys = [pair.key.decode() async for pair in store.read_all(0)]
                assert "/wherry/owner" not in keys
                for key in keys:
                    await store.commit(Transaction({}, delete=[key]))

        assert "keys that are not this cluster's" in refusal_of_up()
        asyncio.run(empty_it())
        with shell.cluster(*flags) as client:
            client.create(CONFIG_MAPS, config_map("kept", namespace="default"))
            assert url in shell.run("status")
        assert "another Wherry cluster" in refusal_of_up()
