"""What a pod is given from the API server, and what collectors are given of its logs."""

from types import SimpleNamespace

import pytest
from support.kubelet import a_pod, at, container

from wherry.api import times
from wherry.api.errors import Unreachable
from wherry.kubelet.context import Settings
from wherry.kubelet.environment import ConfigError, Surroundings, variables
from wherry.kubelet.linux.documents import ATTEMPT, CONTAINER_NAME, POD_NAME, POD_NAMESPACE, POD_UID
from wherry.kubelet.linux.log_files import LogFiles
from wherry.kubelet.service_links import ServiceLinks, link_variables
from wherry.kubelet.volumes import PodVolumes


def service(name, address, *ports):
    return {"metadata": {"name": name}, "spec": {"clusterIP": address, "ports": list(ports)}}


class Api:
    """With a node's storage and sources too: all that volumes and links ask of their context."""

    def __init__(self):
        self.away, self.services, self.issued, self.files = False, [], 0, {}
        runtime = SimpleNamespace(simulated=False, storage=self)
        self.context = SimpleNamespace(
            client=self, sources=self, runtime=runtime, node={}, settings=Settings("n", "", 0)
        )

    async def list(self, kind, namespace):
        if self.away:
            raise Unreachable("away")
        return SimpleNamespace(items=list(self.services))

    async def send(self, request):
        if self.away:
            raise Unreachable("away")
        self.issued += 1
        expiry = times.format_time(times.now() + (at(3600) - at(0)))
        return {"status": {"token": f"token-{self.issued}", "expirationTimestamp": expiry}}

    async def read(self, *_):
        return {}

    def project(self, uid, volume, group, files):
        self.files = {path: file.content for path, file in files.items()}


def test_the_variables_of_a_service():
    ports = {"port": 53, "protocol": "UDP", "name": "dns-udp"}, {"port": 80}
    services = [service("my-db", "10.0.0.5", *ports), service("headless", "None", {"port": 1})]
    found = link_variables([*services, {"metadata": {"name": "alias"}, "spec": {}}], "10.0.0.1")
    assert found["KUBERNETES_PORT_443_TCP"] == "tcp://10.0.0.1:443"
    assert {name: value for name, value in found.items() if "KUBERNETES" not in name} == {
        "MY_DB_SERVICE_HOST": "10.0.0.5",
        "MY_DB_SERVICE_PORT": "53",
        "MY_DB_SERVICE_PORT_DNS_UDP": "53",
        "MY_DB_PORT": "udp://10.0.0.5:53",
        "MY_DB_PORT_53_UDP": "udp://10.0.0.5:53",
        "MY_DB_PORT_53_UDP_PROTO": "udp",
        "MY_DB_PORT_53_UDP_PORT": "53",
        "MY_DB_PORT_53_UDP_ADDR": "10.0.0.5",
        "MY_DB_PORT_80_TCP": "tcp://10.0.0.5:80",
        "MY_DB_PORT_80_TCP_PROTO": "tcp",
        "MY_DB_PORT_80_TCP_PORT": "80",
        "MY_DB_PORT_80_TCP_ADDR": "10.0.0.5",
    }


def test_a_containers_own_variables_use_and_override_those_of_services():
    main = container(env=[{"name": "DB_PORT", "value": "$(DB_HOST):1"}])
    around = Surroundings(a_pod(), service_links={"DB_HOST": "h", "DB_PORT": "2"})
    assert variables(main, around) == {"DB_HOST": "h", "DB_PORT": "h:1"}


async def test_later_starts_see_new_services_and_need_no_api_server():
    api, pod = Api(), a_pod()
    links = ServiceLinks(api.context)
    await links.read_ahead(pod)
    assert (await links.variables(pod))["KUBERNETES_SERVICE_HOST"] == "10.96.0.1"
    api.services.append(service("db", "10.0.0.5", {"port": 1}))
    assert "DB_PORT" in await links.variables(pod)
    api.away = True
    assert "DB_PORT" in await links.variables(pod)
    with pytest.raises(ConfigError, match="cannot list the Services"):
        await ServiceLinks(api.context).variables(pod)
    unlinked = await ServiceLinks(api.context).variables(a_pod(enableServiceLinks=False))
    assert unlinked == link_variables([], "10.96.0.1")


async def test_a_token_is_renewed_at_four_fifths_of_its_life_and_kept_until_then(monkeypatch):
    api, sources = Api(), [{"serviceAccountToken": {"path": "token"}}]
    pod = a_pod(volumes=[{"name": "v", "projected": {"sources": sources}}])
    volumes = PodVolumes(api.context, lambda: None)

    async def token_at(seconds):
        monkeypatch.setattr(times, "now", lambda: at(seconds))
        await volumes.prepare(pod)
        return api.files["token"]

    assert [await token_at(0), await token_at(2879)] == [b"token-1"] * 2
    assert volumes.renew_at == at(2880)
    api.away = True
    with pytest.raises(ConfigError, match="away"):
        await token_at(2880)
    assert api.files["token"] == b"token-1"
    api.away = False
    assert (await token_at(2900), volumes.renew_at) == (b"token-2", at(5780))


@pytest.mark.parametrize("pod", ["web", "w" * 253])
def test_a_log_file_follows_rotation_and_leaves_with_its_pod(tmp_path, pod):
    files, source = LogFiles(tmp_path / "pods", tmp_path), tmp_path / "docker.log"
    files.make_folders()
    source.write_text("one")
    labels = {POD_NAMESPACE: "shop", POD_NAME: pod, POD_UID: "u", CONTAINER_NAME: "c", ATTEMPT: "2"}
    files.publish({"Id": "id", "LogPath": str(source), "Config": {"Labels": labels}})
    (alias,) = (tmp_path / "containers").iterdir()
    assert alias.name == f"{pod}_shop_c"[:248] + "-id.log"
    assert alias.readlink() == tmp_path / "pods" / (f"shop_{pod}"[:253] + "_u") / "c/2.log"
    source.rename(tmp_path / "docker.log.1")
    files.refresh()
    assert alias.read_text() == "one"
    source.write_text("two")
    files.refresh()
    assert alias.read_text() == "two"
    LogFiles(tmp_path / "pods", tmp_path).withdraw_pod("u")
    assert not [*(tmp_path / "pods").iterdir(), *(tmp_path / "containers").iterdir()]
