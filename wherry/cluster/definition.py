"""The one definition of a cluster: which components it has, and the command that runs each.

Local processes, `wherry up` on Docker and docker-compose.yml all start what is written here.
`layout.py` adds what only containers need.
"""

from dataclasses import dataclass

from .forwards import forwards
from .settings import SIMULATOR, Settings

POD_RANGE = "10.244.0.0/16"
SERVICE_RANGE = "10.96.0.0/16"
API_SERVICE_ADDRESS = "10.96.0.1"
API_HOST, CLOUD_HOST = 2, 3  # The last numbers of their addresses.
LENDER_NAME, LENDER_PORT = "cloud.wherry.internal", 10260
API_PORT = 6443  # In its container. On the host it is `Settings.api_port`.
ETCD_PORTS = (2379, 2380, 2381)  # gRPC, peers, HTTP.
# With HTTP on a port apart, etcd serves gRPC natively: faster, and no watch is starved.
ETCD_HTTP_FLAG = "--listen-client-http-urls"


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
    cloud = ["cloud"] if settings.docker else []
    simulator = [SIMULATOR] if settings.simulated else []
    return ["etcd", "apiserver", "controllers", "scheduler", *cloud, *simulator, *settings.nodes]


def command(settings: Settings, component: str, places: Places) -> list[str]:
    if component == "etcd":
        return [places.etcd, *_etcd_flags(settings, places)]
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
    return f"{settings.name}-{component}" + ("" if component in settings.nodes else "-1")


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
    match component:
        case "apiserver":
            return component, [
                f"--etcd={_etcd_url(settings)}",
                f"--bind={_bind_address(settings)}",
                f"--port={API_PORT if settings.docker else settings.api_port}",
                f"--service-range={SERVICE_RANGE}",
                *_if(settings.docker, f"--advertise-address={settings.address(API_HOST)}"),
                *_if(not settings.ingress, "--no-ingress"),
                *_if(timeout, f"--toleration-seconds={timeout}"),
                *_if(settings.audit_log, f"--audit-log={places.audit_log}"),
            ]
        case "controllers":
            return component, [
                "--identity=controllers-1",  # It outlives the process, which gets its Lease back.
                f"--pod-range={POD_RANGE}",
                *_if(timeout, f"--node-grace-seconds={timeout}"),
            ]
        case "scheduler":
            return component, ["--identity=scheduler-1"]
        case "cloud":
            return component, [
                f"--cluster={settings.name}",
                f"--address={settings.address(CLOUD_HOST)}/24",
                *_if(not settings.fencing, "--no-fencing"),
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
                f"--provider-id=wherry://{settings.name}/{container_name(settings, component)}",
                f"--state={places.data}",
                f"--lender=https://{LENDER_NAME}:{LENDER_PORT}",
                *kubelets,
            ]


def _if(condition: object, *flags: str) -> tuple[str, ...]:
    return flags if condition else ()


def _etcd_flags(settings: Settings, places: Places) -> list[str]:
    client_port, peer_port, http_port = settings.etcd_ports or ETCD_PORTS
    tls = [
        f"cert-file={places.credentials}/tls.crt",
        f"key-file={places.credentials}/tls.key",
        f"trusted-ca-file={places.credentials}/ca.crt",
        "client-cert-auth",
    ]
    return [
        f"--data-dir={places.data}/etcd",
        f"--listen-client-urls=https://{_bind_address(settings)}:{client_port}",
        f"--advertise-client-urls={_etcd_url(settings)}",
        f"--listen-peer-urls=https://127.0.0.1:{peer_port}",
        f"{ETCD_HTTP_FLAG}=https://127.0.0.1:{http_port}",
        *(f"--{flag}" for flag in tls),
        *(f"--peer-{flag}" for flag in tls),
        "--enable-grpc-gateway=false",
        "--logger=zap",
        "--log-level=warn",
    ]


def _etcd_url(settings: Settings) -> str:
    port, *_ = settings.etcd_ports or ETCD_PORTS
    return f"https://{'etcd' if settings.docker else '127.0.0.1'}:{port}"


def _bind_address(settings: Settings) -> str:
    return "0.0.0.0" if settings.docker else "127.0.0.1"
