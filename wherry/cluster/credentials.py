"""Who each component is: a folder with its keys and token, and nothing of any other's.

Every secret is made once and kept in the folder `authority`, which no component sees. The other
folders are derived from it, so issuing again changes nothing and mends what an interruption left.
It also renews the certificates that are due.
"""

import base64
import json
import secrets
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import yaml

from wherry.api.extensions import (
    CONTROLLERS_USER,
    JOINED_GROUP,
    PROXIES_GROUP,
    SCHEDULER_USER,
    SIMULATORS_GROUP,
    kubelet_host_name,
)
from wherry.api.metrics import CONTROLLERS_HOST_NAME, SCHEDULER_HOST_NAME
from wherry.api.objects import Json

from . import certificates, outside_etcd
from .certificates import Pair
from .definition import (
    API_SERVICE_ADDRESS,
    HUB_NAME,
    HUB_NODES_FILE,
    HUB_SECRET_FILE,
    LENDER_NAME,
    api_url,
    host_api_url,
)
from .home import Home, write_private
from .settings import CONTROL_PLANE, GATEWAY, HUB, SIMULATOR, Settings

Files = dict[str, bytes]

LOOPBACK = ("localhost", "127.0.0.1", "::1")
API_HOSTS = (
    *LOOPBACK,
    "apiserver",
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
    API_SERVICE_ADDRESS,
)
AUTHORITIES = ("cluster", "etcd", "front-proxy")
SIGNERS = "signers.pem"  # All of those with their keys, for `cloud` to renew certificates with.
PROXY = "+proxy"  # After a node's name, in which a plus cannot be.
HUB_HOLDER = f"+{HUB}"  # In a cluster without one, a node may be named `hub`.
USERS = {
    "admin": ("wherry:admin", "system:masters"),
    "controllers": (CONTROLLERS_USER, ""),
    "scheduler": (SCHEDULER_USER, ""),
    "cloud": ("wherry:cloud", ""),
    HUB_HOLDER: ("wherry:hub", ""),
    SIMULATOR: ("wherry:simulator", SIMULATORS_GROUP),
}


def issue_credentials(home: Home, settings: Settings, more_nodes: Sequence[str] = ()) -> None:
    """Write every component's folder and the user's kubeconfig."""
    keys = _Keys(home, settings)
    config = keys.kubeconfig("admin", host_api_url(settings))
    admin = yaml.safe_dump(config, sort_keys=False).encode()
    holders = [*CONTROL_PLANE, SIMULATOR, *settings.nodes, *settings.joined, *more_nodes]
    holders += [GATEWAY] if settings.ha else []
    holders += [HUB] if settings.listen else []
    # The API server comes last, as its list must hold the others' tokens.
    for component in sorted(holders, key=lambda each: each == "apiserver"):
        for name, content in keys.files(component).items():
            path = home.credentials(component) / name
            if not path.exists() or path.read_bytes() != content:
                write_private(path, content, durable=False)
    write_private(home.kubeconfig, admin)


def revoke_credentials(home: Home, settings: Settings, node: str) -> None:
    """For a node that `settings` no longer has. One that later takes its name gets new ones."""
    for secret in f"{node}.token", f"{node}{PROXY}.token", f"{node}.serving.pem":
        (home.credentials("authority") / secret).unlink(missing_ok=True)
    shutil.rmtree(home.credentials(node), ignore_errors=True)
    issue_credentials(home, settings)


def context_name(cluster: str) -> str:
    return cluster if cluster.startswith("wherry") else f"wherry-{cluster}"


@dataclass(frozen=True)
class _Keys:
    home: Home
    settings: Settings

    def files(self, component: str) -> Files:
        authority = self.authority("cluster")
        if component == "etcd":
            return self.etcd_files()
        if component == "apiserver":
            return self.api_server_files() | outside_etcd.files(self.home, self.settings)
        if component == GATEWAY and self.settings.ha:
            return {"ca.crt": authority.certificate}
        if component == HUB and self.settings.listen:
            return self.hub_files()
        files = {"kubeconfig": self.own_kubeconfig(component)}
        if component == "controllers":  # It also shows this one to kubelets, in place of its token.
            user, hosts = USERS[component][0], [CONTROLLERS_HOST_NAME]
            serving = self.pair(
                "controllers.serving",
                lambda: certificates.issue(authority, user, hosts=hosts, client=True),
            )
            return files | _named("ca", authority) | _named("tls", serving)
        if component == "cloud" and self.settings.docker:  # The host's socket gives it more.
            files[SIGNERS] = b"\n".join(bytes(self.authority(each)) for each in AUTHORITIES)
        if component not in USERS:
            files["proxy-kubeconfig"] = self.own_kubeconfig(component + PROXY)
        others = {
            "cloud": LENDER_NAME,
            "scheduler": SCHEDULER_HOST_NAME,
            SIMULATOR: kubelet_host_name("*"),
        }
        host = others.get(component) or kubelet_host_name(component)
        serving = self.pair(
            f"{component}.serving", lambda: certificates.issue(authority, host, hosts=[host])
        )
        return files | {"ca.crt": authority.certificate} | _named("tls", serving)

    def hub_files(self) -> Files:
        authority = self.authority("cluster")
        serving = self.pair(
            f"{HUB_HOLDER}.serving", lambda: certificates.issue(authority, HUB, hosts=[HUB_NAME])
        )
        return {
            "kubeconfig": self.own_kubeconfig(HUB_HOLDER),
            "ca.crt": authority.certificate,
            **_named("tls", serving),
            HUB_NODES_FILE: " ".join(self.settings.joined).encode(),
            HUB_SECRET_FILE: self.once(f"{HUB_HOLDER}.secret", _new_token),
        }

    def etcd_files(self) -> Files:
        authority, hosts = self.authority("etcd"), [*self.settings.replicas("etcd"), *LOOPBACK]
        name = "etcd.members" if self.settings.ha else "etcd.serving"
        serving = self.pair(
            name, lambda: certificates.issue(authority, "etcd", hosts=hosts, client=True)
        )
        return {"ca.crt": authority.certificate} | _named("tls", serving)

    def api_server_files(self) -> Files:
        authority, etcd_authority = self.authority("cluster"), self.authority("etcd")
        serving = self.pair(
            "apiserver.serving", lambda: certificates.issue(authority, "apiserver", hosts=API_HOSTS)
        )
        to_etcd = self.pair(
            "apiserver.etcd", lambda: certificates.issue(etcd_authority, "apiserver", client=True)
        )
        to_kubelets = self.pair(
            "apiserver.kubelet",
            lambda: certificates.issue(
                authority, "system:apiserver", group="system:masters", client=True
            ),
        )
        proxy_authority = self.authority("front-proxy")
        to_extensions = self.pair(
            "apiserver.front-proxy",
            lambda: certificates.issue(proxy_authority, "front-proxy-client", client=True),
        )
        return {
            "ca.crt": authority.certificate,
            "front-proxy-ca.crt": proxy_authority.certificate,
            **_named("front-proxy-client", to_extensions),
            "etcd-ca.crt": etcd_authority.certificate,
            **_named("tls", serving),
            **_named("etcd-client", to_etcd),
            **_named("kubelet-client", to_kubelets),
            "service-account.key": self.once("service-account.key", certificates.new_key),
            "encryption-keys": self.once("encryption-keys", _new_encryption_key),
            "tokens.csv": self.token_list(),
        }

    def token_list(self) -> bytes:
        lines = []
        for path in sorted(self.home.credentials("authority").glob("*.token")):
            user, groups = _user_of(path.stem)
            if path.stem in self.settings.joined:
                groups += f",{JOINED_GROUP}"
            lines.append(f'{path.read_text()},{user},{user},"{groups}"\n')
        return "".join(lines).encode()

    def own_kubeconfig(self, component: str) -> bytes:
        return json.dumps(self.kubeconfig(component, api_url(self.settings)), indent=2).encode()

    def kubeconfig(self, component: str, server: str) -> Json:
        token = self.once(f"{component}.token", _new_token)
        trusted = base64.b64encode(self.authority("cluster").certificate).decode()
        name = context_name(self.settings.name)
        cluster = {"server": server, "certificate-authority-data": trusted}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token.decode()}}],
        }

    def authority(self, of: str) -> Pair:
        """etcd and the front proxy have their own, or any that the cluster signs would do there."""
        return self.pair(f"{of}.ca", lambda: certificates.new_authority(f"wherry-{of}-ca"))

    def pair(self, name: str, make: Callable[[], Pair]) -> Pair:
        """Kept as one file, so that a certificate is never left without its key."""
        (pair,) = certificates.split_pairs(self.once(f"{name}.pem", lambda: bytes(make())))
        if certificates.is_due(pair.certificate, now := datetime.now(UTC)):
            signers = [pair] if name.endswith(".ca") else list(map(self.authority, AUTHORITIES))
            pair = Pair(certificates.renewed(pair.certificate, signers, now), pair.key)
            write_private(self.home.credentials("authority") / f"{name}.pem", bytes(pair))
        return pair

    def once(self, name: str, make: Callable[[], bytes]) -> bytes:
        path = self.home.credentials("authority") / name
        if not path.exists():
            write_private(path, make())
        return path.read_bytes()


def _user_of(holder: str) -> tuple[str, str]:
    """Its name and its group."""
    if holder.endswith(PROXY):
        return f"system:kube-proxy:{holder.removesuffix(PROXY)}", PROXIES_GROUP
    return USERS.get(holder, (f"system:node:{holder}", "system:nodes"))


def _named(stem: str, pair: Pair) -> Files:
    return {f"{stem}.crt": pair.certificate, f"{stem}.key": pair.key}


def _new_token() -> bytes:
    return secrets.token_hex(32).encode()


def _new_encryption_key() -> bytes:
    return b"1:" + base64.b64encode(secrets.token_bytes(32)) + b"\n"
