"""Claims on real nodes: the data, who may write it, and its end."""

import yaml
from support.clusters import ROOT, await_pods, inside
from support.placement import a_pod, unstored
from support.storage import a_claim, using

from wherry.api.kinds import DEPLOYMENTS, EVENTS, PODS
from wherry.api.kinds import PERSISTENT_VOLUME_CLAIMS as CLAIMS
from wherry.api.kinds import PERSISTENT_VOLUMES as VOLUMES
from wherry.api.objects import Key, key_of, name_of
from wherry.rules.pods import node_name
from wherry.rules.volumes import STORAGE_FOLDER
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually


def test_the_examples_data_outlives_its_pod_and_goes_with_its_claim(cluster, docker_engine):
    client = cluster.client

    def on_node(script):
        return inside(docker_engine, f"{cluster.name}-{node_name(first)}", "sh", "-c", script)

    def has_written(*pods):
        expected = "".join(f"{name_of(pod)} was here\n" for pod in pods)
        eventually(lambda: on_node(f"cat {folder}/diary") == expected, 60)

    with scratch_namespace(client) as namespace:
        documents = yaml.safe_load_all((ROOT / "examples/claim.yaml").read_text())
        for kind, thing in zip((CLAIMS, DEPLOYMENTS), documents, strict=True):
            client.create(kind, thing | {"metadata": {"name": "diary", "namespace": namespace}})
        (first,) = await_pods(client, namespace, 1)
        volume = client.get(CLAIMS, Key(namespace, "diary"))["spec"]["volumeName"]
        folder = f"{STORAGE_FOLDER}/{volume}"
        has_written(first)
        assert on_node(f"stat -c %u:%g {folder}/diary") == "1000:2000\n"
        client.delete(PODS, key_of(first))
        (second,) = await_pods(client, namespace, 1)
        has_written(first, second)

        # What is mounted in the folder is not the volume's, and holds up its deletion.
        lent = f"/run/{namespace}"
        on_node(f"mkdir {lent} {folder}/m && touch {lent}/kept && mount --bind {lent} {folder}/m")

    def complaints():
        events = client.list(EVENTS, fields=f"involvedObject.name={volume}").items
        return [each["message"] for each in events if each["reason"] == "VolumeFailedDelete"]

    assert "still mounted" in eventually(complaints, 90)[0]
    on_node(f"umount {folder}/m")
    eventually(lambda: client.find(VOLUMES, Key("", volume)) is None, 90)
    on_node(f"test ! -e {folder} && rm {lent}/kept && rmdir {lent}")


def test_a_pod_put_on_a_node_by_hand_names_the_claim_that_it_lacks(cluster):
    client = cluster.client
    with scratch_namespace(client) as namespace:
        client.create(CLAIMS, unstored(a_claim(namespace=namespace, storageClassName="")))
        pod = a_pod(namespace=namespace, volumes=using("data"), nodeName="node-1")
        client.create(PODS, unstored(pod))

        def said():
            return " ".join(e["message"] for e in client.list(EVENTS, namespace=namespace).items)

        eventually(lambda: f"PVC {namespace}/data: PVC is not bound" in said(), 60)
