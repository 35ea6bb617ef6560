"""etcd's members: where each is found, and the flags that it runs with."""

from .settings import Settings

PORTS = (2379, 2380, 2381)  # gRPC, peers, HTTP.
# With HTTP on a port apart, etcd serves gRPC natively: faster, and no watch is starved.
HTTP_FLAG = "--listen-client-http-urls"
# Compaction holds up writes during each batch, and 3.5.16 to 3.5.18 rest only for what a batch has
# left of the interval. With etcd's own 1,000 keys in 10 ms, a large store stands still for seconds.
GENTLE_COMPACTION = {
    "--experimental-compaction-batch-limit": "200",
    "--experimental-compaction-sleep-interval": "50ms",
}
OPTIONAL_FLAGS = (HTTP_FLAG, *GENTLE_COMPACTION)  # Some releases do not know them.
# Half of etcd's own times, which suit members that are far apart. A lost leader is then replaced
# within a second.
HEARTBEAT_MILLISECONDS, ELECTION_MILLISECONDS = 50, 500


def client_urls(settings: Settings) -> list[str]:
    """As an API server reaches them."""
    return [*settings.etcd_servers] or [
        _url(settings, each, 0) for each in settings.replicas("etcd")
    ]


def addresses(settings: Settings) -> dict[str, str]:
    """On Docker: each member's, on the store's network."""
    members = settings.replicas("etcd")
    return {each: f"{settings.network}.1.{n}" for n, each in enumerate(members, start=2)}


def flags(settings: Settings, member: str, credentials: str, data: str) -> list[str]:
    client_port, peer_port, http_port = _ports(settings, member)
    bind, quota = settings.bind_address, settings.etcd_quota_mib << 20
    compaction = {} if settings.etcd_image else GENTLE_COMPACTION
    tls = [
        f"cert-file={credentials}/tls.crt",
        f"key-file={credentials}/tls.key",
        f"trusted-ca-file={credentials}/ca.crt",
        "client-cert-auth",
    ]
    return [
        f"--data-dir={data}/{member}",
        f"--listen-client-urls=https://{bind}:{client_port}",
        f"--advertise-client-urls={_url(settings, member, 0)}",
        f"--listen-peer-urls=https://{bind if settings.ha else '127.0.0.1'}:{peer_port}",
        f"{HTTP_FLAG}=https://127.0.0.1:{http_port}",
        *(f"--{flag}" for flag in tls),
        *(f"--peer-{flag}" for flag in tls),
        "--enable-grpc-gateway=false",
        "--logger=zap",
        "--log-level=warn",
        "--snapshot-count=2500",  # Until then, the entries of the log stay in memory.
        *(f"{flag}={value}" for flag, value in compaction.items()),
        *([f"--quota-backend-bytes={quota}"] if quota else []),
        *(_among_peers(settings, member) if settings.ha else []),
    ]


def peer_urls(settings: Settings) -> dict[str, str]:
    """etcd stores these with its data, so they cannot change."""
    return {each: _url(settings, each, 1) for each in settings.replicas("etcd")}


def _among_peers(settings: Settings, member: str) -> list[str]:
    peers = peer_urls(settings)
    return [
        f"--name={member}",
        f"--initial-advertise-peer-urls={peers[member]}",
        f"--initial-cluster={','.join(f'{name}={url}' for name, url in peers.items())}",
        f"--initial-cluster-token={settings.name}",
        f"--heartbeat-interval={HEARTBEAT_MILLISECONDS}",
        f"--election-timeout={ELECTION_MILLISECONDS}",
        "--pre-vote",  # So that a member that comes back does not depose a sound leader.
    ]


def _url(settings: Settings, member: str, which_port: int) -> str:
    host = member if settings.docker else "127.0.0.1"
    return f"https://{host}:{_ports(settings, member)[which_port]}"


def _ports(settings: Settings, member: str) -> tuple[int, ...]:
    first = len(PORTS) * settings.replicas("etcd").index(member)
    return tuple(settings.etcd_ports[first : first + len(PORTS)]) or PORTS
