"""What a user may choose about a cluster, and the few facts fixed when it is first started."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from wherry.api.names import dns_1035_label
from wherry.failure import Failure

DEFAULT_NAME = "wherry"
CONTROL_PLANE = ("etcd", "apiserver", "controllers", "scheduler", "cloud")
SIMULATOR = "simulator"
GATEWAY = "gateway"  # With `ha`: it holds the API's one address.
HUB = "hub"  # With `listen`: where nodes of other machines join.
# With `ha`: each further replica, and the role that it shares with the component of that name.
REPLICAS = {
    "etcd-2": "etcd",
    "etcd-3": "etcd",
    "apiserver-2": "apiserver",
    "controllers-2": "controllers",
    "scheduler-2": "scheduler",
}
NODE_HOSTS = range(11, 128)  # The last number of a node's address. Docker hands out those above.
LONGEST_NAME = 30  # A cluster's name and a node's together must fit one DNS label.


@dataclass(frozen=True)
class Settings:
    name: str = DEFAULT_NAME
    nodes: Mapping[str, int] = field(default_factory=dict)  # Each real node's one of NODE_HOSTS.
    simulated: int = 0
    api_port: int = 6443
    docker: bool = True
    offline: bool = False
    fencing: bool = True
    ingress: bool = True
    http_port: int = 8080  # The Ingress's, on the host.
    https_port: int = 8443
    ports: Sequence[str] = ()  # Each is a `Forward`.
    mounts: Sequence[str] = ()  # Each is a `Mount`.
    traits: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Each kubelet's own flags.
    node_timeout_seconds: int = 0  # In place of Kubernetes' 40 s of grace and 300 s of toleration.
    privileged: bool = False
    audit_log: bool = False
    etcd_image: str | None = None
    images: Sequence[str] = ()  # Loaded from the host, and so owed to nodes that are added later.
    owed_images: Mapping[str, Sequence[str]] = field(default_factory=dict)  # To nodes now down.
    network: str = ""  # On Docker: the first two numbers of every address, such as "10.201".
    image: str = "wherry:latest"  # On Docker: what the containers run.
    docker_socket: str = "/var/run/docker.sock"  # On the engine's machine.
    etcd_ports: Sequence[int] = ()  # Without Docker: three for each member.
    ha: bool = False
    server_ports: Sequence[int] = ()  # With `ha` and without Docker: each API server's own.
    etcd_quota_mib: int = 0  # In place of etcd's own 2 GiB.
    etcd_servers: Sequence[str] = ()  # The URLs of an outside etcd. Then we run none.
    listen: str = ""  # The `Endpoint` at which other machines may join.
    joined: Mapping[str, int] = field(default_factory=dict)  # As `nodes`, if only invited so far.

    def role(self, component: str) -> str:
        """`etcd` for `etcd-2`. Replicas run the same program with the same credentials."""
        return REPLICAS.get(component, component) if self.ha else component

    def replicas(self, role: str) -> list[str]:
        if (role == "etcd" and self.etcd_servers) or (role == "cloud" and not self.docker):
            return []
        return [role, *(each for each in REPLICAS if self.role(each) == role != each)]

    @property
    def control_plane(self) -> list[str]:
        """Its components, in the order in which they need each other."""
        roles = list(CONTROL_PLANE)
        if self.ha:
            roles.insert(roles.index("apiserver") + 1, GATEWAY)
        if self.listen:
            roles.append(HUB)
        return [each for role in roles for each in self.replicas(role)]

    @property
    def bind_address(self) -> str:
        return "0.0.0.0" if self.docker else "127.0.0.1"

    def address(self, host: int) -> str:
        """On the network between nodes."""
        return f"{self.network}.0.{host}"

    @property
    def simulated_prefix(self) -> str:
        return "simulated" if self.docker else "node"

    @property
    def simulated_nodes(self) -> list[str]:
        return [f"{self.simulated_prefix}-{n}" for n in range(1, self.simulated + 1)]


def numbered_nodes(count: int) -> dict[str, int]:
    if not 0 <= count <= len(NODE_HOSTS):
        raise Failure(
            f"a cluster has 0 to {len(NODE_HOSTS)} real nodes, not {count}. "
            "For a larger one, use --simulated."
        )
    return {f"node-{n + 1}": NODE_HOSTS[n] for n in range(count)}


def next_node_name(settings: Settings) -> str:
    taken = {*settings.nodes, *settings.joined}
    names = (f"node-{n}" for n in range(1, len(taken) + 2))
    return next(name for name in names if name not in taken)


def with_node(settings: Settings, node: str) -> dict[str, int]:
    """The cluster's nodes and one more."""
    return {**settings.nodes, node: free_host(settings, node)}


def free_host(settings: Settings, node: str) -> int:
    """The lowest free one of NODE_HOSTS, if a new node may have this name."""
    check_name("node", node)
    reserved = {*CONTROL_PLANE, *settings.control_plane, SIMULATOR, "admin", "authority", "keys"}
    if node in reserved or node.removesuffix("-1") in reserved or node.startswith("simulated-"):
        raise Failure(f"the name {node!r} is kept for a part of the cluster. Choose another.")
    if node in settings.nodes:
        raise Failure(f"the cluster {settings.name!r} already has a node named {node!r}")
    if node in settings.joined:
        raise Failure(
            f"the name {node!r} has been given to a node of another machine. "
            f"'wherry node remove {node}' frees it."
        )
    if not (free := set(NODE_HOSTS) - {*settings.nodes.values(), *settings.joined.values()}):
        raise Failure(f"a cluster has room for {len(NODE_HOSTS)} real nodes")
    return min(free)


def check_name(what: str, name: str) -> None:
    """Names become parts of paths, host names and labels, so they must suit all of them."""
    if len(name) > LONGEST_NAME or dns_1035_label(name):
        raise Failure(
            f"{name!r} cannot be a {what}'s name: use at most {LONGEST_NAME} lower case letters, "
            "digits and '-', starting with a letter and not ending with '-'"
        )
