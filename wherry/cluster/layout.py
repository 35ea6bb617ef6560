"""A cluster on Docker, as data: its networks, volumes and containers.

`wherry up` and docker-compose.yml are both made from this. Only the API server shares a network
with etcd, only `cloud` has the host's socket, and no container sees another's credentials.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from . import members
from .definition import (
    API_HOST,
    API_PORT,
    CLOUD_HOST,
    HUB_HOST,
    LENDER_NAME,
    UPLINK_PORT,
    Places,
    command,
    container_name,
    front,
    listens_at,
    proxy_command,
)
from .endpoints import HUB_PORT, parse_endpoint
from .forwards import forwards
from .mounts import Mount, parse_mount
from .settings import Settings

PROJECT_LABEL = "com.docker.compose.project"
CLUSTER_LABEL = "wherry.dev/cluster"  # Nothing without it is ever stopped or deleted.
COMPONENT_LABEL = "wherry.dev/component"
BALANCER_LABEL = "wherry.dev/balancer"  # On what `cloud` makes: the Service that it is for.
LAYOUT_LABEL = "wherry.dev/layout"  # A hash of what a container was made from.

PLACES = Places(
    python="python",
    etcd="etcd",
    credentials="/etc/wherry",
    data="/var/lib/wherry",
    audit_log="/var/log/wherry/audit.log",
)
NODE_SUPERVISOR = ("bash", "/opt/wherry/wherry/cluster/node.sh")
HOST_NAME = "host.wherry.internal"
LOG_LIMITS = {"max-size": "10m", "max-file": "3"}
STOP_SECONDS = 20
# Others have 1,024. Every write wakes processes that would push the API server off its one core.
API_CPU_SHARES, ETCD_CPU_SHARES = 65536, 8192


@dataclass(frozen=True)
class Network:
    prefix: str  # The first three numbers of its addresses.
    internal: bool = False
    options: Mapping[str, str] = field(default_factory=dict)

    @property
    def subnet(self) -> str:
        return f"{self.prefix}.0/24"

    @property
    def dynamic_range(self) -> str:
        """Above every fixed address, so that none is taken while its container is down."""
        return f"{self.prefix}.128/25"


@dataclass(frozen=True)
class Container:
    name: str
    hostname: str
    image: str
    command: Sequence[str]
    networks: Mapping[str, str | None]  # Its fixed address on each, if it has one.
    volumes: Mapping[str, str]  # Where each is mounted.
    binds: Mapping[str, str] = field(default_factory=dict)  # Likewise, for paths of the host.
    mounts: Sequence[Mount] = ()  # The user's.
    tmpfs: Mapping[str, str] = field(default_factory=dict)  # Each path's options.
    hosts: Mapping[str, str] = field(default_factory=dict)
    ports: Mapping[str, int] = field(default_factory=dict)  # "80/tcp": its port on the host.
    published_on: str = "127.0.0.1"
    dns: Sequence[str] = ()
    sysctls: Mapping[str, str] = field(default_factory=dict)
    cap_add: Sequence[str] = ()
    cap_drop: Sequence[str] = ("ALL",)
    security_opt: Sequence[str] = ("no-new-privileges",)
    cpu_shares: int = 0  # Its weight while cores are short. 0 is Docker's default.
    user: int = 0
    privileged: bool = False
    init: bool = False


def networks(settings: Settings) -> dict[str, Network]:
    # With no address on the bridge, not even the host can be reached, or reach in.
    closed = {"com.docker.network.bridge.inhibit_ipv4": "true"}
    cluster, store, edge = (f"{settings.network}.{n}" for n in range(3))
    if not settings.offline:
        return {"cluster": Network(cluster), "store": Network(store, True, closed)}
    return {
        "cluster": Network(cluster, True, closed),
        "store": Network(store, True, closed),
        # An internal network publishes no ports. This one does, and leads no further than the host.
        "edge": Network(edge, options={"com.docker.network.bridge.enable_ip_masquerade": "false"}),
    }


def container(
    settings: Settings, component: str, audit_folder: str = "", user: int = 0
) -> Container:
    api_address, etcd_addresses = settings.address(API_HOST), members.addresses(settings)
    plain = Container(
        name=container_name(settings, component),
        hostname=component,
        image=settings.image,
        command=command(settings, component, PLACES),
        networks={"cluster": None},
        volumes={credentials_volume(component): PLACES.credentials},
        # Not by Docker's DNS, which forgets a name while its container is down.
        hosts={"apiserver": api_address},
        dns=["127.0.0.1"] if settings.offline else [],  # Nothing listens: no query gets out.
    )
    edge = {"edge": None} if settings.offline else {}
    no_road = {"net.ipv4.ip_forward": "0"}  # It must not lead from nodes to etcd, or to the host.
    if component == front(settings):
        plain = replace(
            plain,
            networks={"cluster": api_address, **edge},
            ports={f"{API_PORT}/tcp": settings.api_port},
            sysctls=no_road,
        )
    match settings.role(component):
        case "etcd":
            return replace(
                plain,
                image=settings.etcd_image or settings.image,
                networks={"store": etcd_addresses[component]},
                volumes={**plain.volumes, data_volume(component): PLACES.data},
                hosts=etcd_addresses if settings.ha else {},
                cpu_shares=ETCD_CPU_SHARES,
            )
        case "apiserver":
            audit = {audit_folder: PLACES.audit_log.rpartition("/")[0]}
            return replace(
                plain,
                networks={
                    "cluster": listens_at(settings, component)[0],
                    "store": None,
                    **({} if settings.ha else edge),
                },
                hosts=etcd_addresses or {HOST_NAME: "host-gateway"},
                sysctls=no_road,
                cpu_shares=API_CPU_SHARES,
                binds=audit if settings.audit_log else {},
                user=user if settings.audit_log else 0,  # So that the user can read what it writes.
            )
        case "cloud":
            return replace(
                plain,
                networks={"cluster": settings.address(CLOUD_HOST), **edge},
                ports={
                    f"{at}/{to.transport}": to.host_port for at, to in forwards(settings).items()
                },
                sysctls=no_road,
                binds={settings.docker_socket: "/var/run/docker.sock"},
            )
        case "hub" if settings.listen:
            return _hub(settings, plain)
        case _ if component in settings.nodes:
            return _node(settings, component, plain)
    return plain


def credentials_volume(component: str) -> str:
    return f"{component}-credentials"


def labels(settings: Settings) -> dict[str, str]:
    """On all that is the cluster's."""
    return {PROJECT_LABEL: settings.name, CLUSTER_LABEL: settings.name}


def data_volume(component: str) -> str:
    return f"{component}-data"


def full_name(settings: Settings, short_name: str) -> str:
    """Of a network or a volume, as Compose would name it."""
    return f"{settings.name}_{short_name}"


def _hub(settings: Settings, plain: Container) -> Container:
    address, port = parse_endpoint("--listen", settings.listen)
    return replace(
        plain,
        networks={"cluster": settings.address(HUB_HOST)},
        volumes={**plain.volumes, "hub-state": PLACES.data},
        ports={f"{HUB_PORT}/tcp": port, f"{UPLINK_PORT}/udp": port},
        published_on=address,
        sysctls={
            "net.ipv4.ip_forward": "1",
            "net.ipv4.conf.all.proxy_arp": "1",  # It answers for the nodes that it has routes to.
            "net.ipv4.conf.default.rp_filter": "1",  # None of them can send as another.
            "net.ipv4.conf.all.rp_filter": "1",
        },
        cap_add=["NET_ADMIN", "NET_RAW"],
    )


def _node(settings: Settings, node: str, plain: Container) -> Container:
    host = {} if settings.offline else {HOST_NAME: "host-gateway"}  # The engine fills that in.
    return replace(
        plain,
        command=[*NODE_SUPERVISOR, *plain.command, "--", *proxy_command(settings, node, PLACES)],
        hosts={**plain.hosts, LENDER_NAME: settings.address(CLOUD_HOST), **host},
        mounts=[parse_mount(each) for each in settings.mounts],
        networks={"cluster": settings.address(settings.nodes[node])},
        # An overlay cannot be mounted on an overlay, so the node's Docker needs a volume.
        volumes={
            **plain.volumes,
            f"{node}-docker": "/var/lib/docker",
            data_volume(node): PLACES.data,
        },
        tmpfs={"/run": "exec"},  # After a kill, old pid files would keep the daemon from starting.
        # Less than `privileged`, which fails wherever the engine lacks a single capability.
        cap_add=["SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE"],
        cap_drop=[],
        security_opt=["seccomp=unconfined", "apparmor=unconfined"],
        privileged=settings.privileged,
        init=True,
    )
