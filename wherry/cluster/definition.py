"""The one definition of a cluster: which components it has, and the command that runs each.

Local processes, `wherry up` on Docker and docker-compose.yml all start what is written here.
`layout.py` adds what only containers need.
"""

from dataclasses import dataclass

from . import members
from .forwards import forwards
from .settings import GATEWAY, HUB, SIMULATOR, Settings

POD_RANGE = "10.244.0.0/16"
SERVICE_RANGE = "10.96.0.0/16"
API_SERVICE_ADDRESS = "10.96.0.1"
API_HOST, CLOUD_HOST, HUB_HOST = 2, 3, 9  # The last numbers of their addresses.
FIRST_SERVER_HOST = 4  # With a gateway at API_HOST, the API servers follow from here.
LENDER_NAME, LENDER_PORT = "cloud.wherry.internal", 10260
HUB_NAME, HUB_SECRET_FILE, HUB_NODES_FILE = "hub.wherry.internal", "owner-secret", "nodes"
UPLINK_PORT = 8473  # In the containers at both ends of a joined node's tunnel.
API_PORT = 6443  # In its container. On the host it is `Settings.api_port`.


@dataclass(frozen=True)
class Places:
    """Where one component finds its programs and files."""

    python: str
    etcd: str
    credentials: str
    data: str
    audit_log: str


def components(settings: Settings) -> list[str]:
    """In the order in which they need each other."""
    simulator = [SIMULATOR] if settings.simulated else []
    return [*settings.control_plane, *simulator, *settings.nodes]


def command(settings: Settings, component: str, places: Places) -> list[str]:
    if settings.role(component) == "etcd":
        return [places.etcd, *members.flags(settings, component, places.credentials, places.data)]
    package, flags = _program(settings, component, places)
    return [places.python, "-m", f"wherry.{package}", f"--credentials={places.credentials}", *flags]


def proxy_command(settings: Settings, node: str, places: Places) -> list[str]:
    return [
        *(places.python, "-m", "wherry.proxy"),
        f"--credentials={places.credentials}",
        f"--name={node}",
        f"--address={settings.address(settings.nodes[node])}",
        *_if(settings.offline, "--offline"),
        *_if(not settings.ingress, "--no-ingress"),
    ]


def container_name(settings: Settings, component: str) -> str:
    """The control plane's parts are numbered as replicas are. A node goes by its own name."""
    as_it_is = component in settings.nodes or settings.role(component) != component
    return f"{settings.name}-{component}" + ("" if as_it_is else "-1")


def provider_id(settings: Settings, node: str) -> str:
    return f"wherry://{settings.name}/{container_name(settings, node)}"


def identity(settings: Settings, component: str) -> str:
    """In an election. It outlives the process, so one that is restarted gets its Lease back."""
    return f"{settings.role(component)}-{_number(settings, component)}"


def front(settings: Settings) -> str:
    """The component that holds the API's address."""
    return GATEWAY if settings.ha else "apiserver"


def listens_at(settings: Settings, component: str) -> tuple[str, int]:
    """The address and port of the gateway, or of one API server."""
    if component == front(settings):
        host, port = API_HOST, settings.api_port
    else:
        index = _number(settings, component) - 1
        host, port = (
            FIRST_SERVER_HOST + index,
            0 if settings.docker else settings.server_ports[index],
        )
    return (settings.address(host), API_PORT) if settings.docker else ("127.0.0.1", port)


def host_api_url(settings: Settings) -> str:
    return f"https://127.0.0.1:{settings.api_port}"


def api_url(settings: Settings) -> str:
    """As the components reach it."""
    return f"https://apiserver:{API_PORT}" if settings.docker else host_api_url(settings)


def _program(settings: Settings, component: str, places: Places) -> tuple[str, list[str]]:
    timeout = settings.node_timeout_seconds
    kubelets = [
        *_if(0 < timeout < 40, f"--heartbeat-seconds={timeout / 4}"),
        *settings.traits.get(component, ()),
    ]
    match role := settings.role(component):
        case "apiserver":
            return role, [
                f"--etcd={','.join(members.client_urls(settings))}",
                f"--bind={settings.bind_address}",
                f"--port={listens_at(settings, component)[1]}",
                f"--service-range={SERVICE_RANGE}",
                *_if(settings.docker, f"--advertise-address={settings.address(API_HOST)}"),
                *_if(not settings.ingress, "--no-ingress"),
                *_if(timeout, f"--toleration-seconds={timeout}"),
                *_if(settings.audit_log, f"--audit-log={places.audit_log}"),
                *_if(settings.etcd_servers, "--outside-etcd"),
                *_if(component != role, "--second"),
            ]
        case "gateway" if settings.ha:
            servers = {each: listens_at(settings, each) for each in settings.replicas("apiserver")}
            return "cluster.gateway", [
                f"--bind={settings.bind_address}",
                f"--port={listens_at(settings, component)[1]}",
                *(f"--server={name}={host}:{port}" for name, (host, port) in servers.items()),
            ]
        case "hub" if settings.listen:
            return f"cluster.{HUB}", [f"--state={places.data}", f"--network={settings.network}"]
        case "controllers":
            return role, [
                f"--identity={identity(settings, component)}",
                f"--pod-range={POD_RANGE}",
                *_if(timeout, f"--node-grace-seconds={timeout}"),
            ]
        case "scheduler":
            return role, [f"--identity={identity(settings, component)}"]
        case "cloud":
            return component, [
                f"--cluster={settings.name}",
                f"--address={settings.address(CLOUD_HOST)}/24",
                *_if(not settings.fencing, "--no-fencing"),
                *_if(settings.ha, f"--keep={container_name(settings, GATEWAY)}"),
                *(
                    f"--forward={port}:{each.node_port}/{each.transport}"
                    for port, each in forwards(settings).items()
                ),
            ]
        case "simulator":
            return "kubelet", [
                f"--simulated={settings.simulated}",
                f"--prefix={settings.simulated_prefix}",
                *([] if settings.docker else ["--address=127.0.0.1", "--port=0"]),
                *kubelets,
            ]
        case _:
            return "kubelet", [
                f"--name={component}",
                f"--address={settings.address(settings.nodes[component])}",
                f"--provider-id={provider_id(settings, component)}",
                f"--state={places.data}",
                f"--lender=https://{LENDER_NAME}:{LENDER_PORT}",
                *kubelets,
            ]


def _if(condition: object, *flags: str) -> tuple[str, ...]:
    return flags if condition else ()


def _number(settings: Settings, component: str) -> int:
    """Among its replicas, from 1."""
    return settings.replicas(settings.role(component)).index(component) + 1
