"""What the API server was started with."""

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    credentials: Path
    etcd: tuple[str, ...] = ("https://127.0.0.1:2379",)
    outside_etcd: bool = False  # Then it may hold what is not ours, and is checked.
    second: bool = False  # Another server looks after etcd, and we only if that one does not.
    bind: str = "0.0.0.0"
    port: int = 6443
    advertise_address: IPv4Address | None = None  # Where the Service `kubernetes` leads.
    no_ingress: bool = False  # Leave the built-in IngressClass out.
    service_range: IPv4Network = IPv4Network("10.96.0.0/16")  # noqa: RUF009 - never changed.
    node_ports: range = range(30000, 32768)
    audit_log: Path | None = None
    toleration_seconds: int = 300  # How long a pod stays on a lost node, unless it says.
    most_in_flight: int = 400
    history_seconds: float = 300  # How far back a watch may resume, or a list go on.
