"""What `wherry up`'s flags mean for a new cluster, and for one that exists.

A flag that is not given changes nothing, so a bare `wherry up` always resumes what is there.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from wherry.failure import Failure

from . import outside_etcd
from .endpoints import parse_endpoint
from .forwards import parse_forward
from .mounts import checked_mount
from .settings import HUB, SIMULATOR, Settings, numbered_nodes
from .traits import Traits

DEFAULT_NODES = 3
LEAST_NODE_TIMEOUT_SECONDS = 4
LEAST_QUOTA_MIB, MOST_QUOTA_MIB = 8, 8192
NONE = "none"  # In place of a list: forget those given before.


@dataclass(frozen=True)
class Choices:
    nodes: int | None = None
    simulated: int | None = None
    api_port: int | None = None
    docker: bool | None = None
    offline: bool | None = None
    fencing: bool | None = None
    privileged: bool | None = None
    audit_log: bool | None = None
    etcd_image: str | None = None
    ingress: bool | None = None
    http_port: int | None = None
    https_port: int | None = None
    ports: Sequence[str] | None = None
    mounts: Sequence[str] | None = None
    node_timeout_seconds: int | None = None
    traits: Traits = field(default_factory=Traits)
    ha: bool | None = None
    etcd_quota_mib: int | None = None
    etcd_servers: Sequence[str] | None = None
    etcd_files: outside_etcd.Paths = field(default_factory=outside_etcd.Paths)
    listen: str | None = None

    @property
    def fixed_ports(self) -> list[int]:
        """Those of the Ingress that were asked for, and so may not move."""
        return [port for port in (self.http_port, self.https_port) if port]


def settle(name: str, choices: Choices, existing: Settings | None) -> Settings:
    _check_numbers(choices)
    given, count = _plain_settings(choices), choices.nodes
    if existing:
        _check_changes(existing, choices)
        settings = replace(existing, **given)
    elif choices.docker is False:
        settings = Settings(name, **{"simulated": DEFAULT_NODES, **given})
    else:
        settings = Settings(
            name, numbered_nodes(DEFAULT_NODES if count is None else count), **given
        )
    needs_docker = {
        "--nodes": count,
        "--privileged": choices.privileged,
        "--etcd-image": choices.etcd_image,
        "--port": settings.ports,
        "--mount": settings.mounts,
        "--listen": settings.listen,
    }
    for flag, value in needs_docker.items():
        if value and not settings.docker:
            raise Failure(
                f"{flag} needs containers, and this cluster has none (--no-docker). "
                "Its nodes are simulated: choose how many with --simulated."
            )
    _check_listening(settings, existing)
    outside_etcd.check(settings, choices.etcd_files, is_new=not existing)
    traits = choices.traits.flags([*settings.nodes, *([SIMULATOR] if settings.simulated else [])])
    if not existing:
        return replace(settings, traits=traits)
    if _all_of(traits) - _all_of(existing.traits):
        raise Failure(
            f"the cluster {name!r} exists, and --label, --taint and --capacity are for new nodes. "
            "Use them with 'wherry node add', or change a Node with 'kubectl label' or 'taint'."
        )
    return settings


def idle_flags(choices: Choices, settings: Settings) -> Iterator[str]:
    """A note on each flag that was given, and that makes no difference to this cluster."""
    ports = {"--http-port": choices.http_port, "--https-port": choices.https_port}
    others = {"--offline": choices.offline, "--no-fencing": choices.fencing is False}
    if not settings.docker:
        idle, why = others | ports, "this cluster has no containers"
    else:
        idle, why = dict({} if settings.ingress else ports), "the Ingress is turned off"
    return (f"Warning: {flag} does nothing, as {why}" for flag, given in idle.items() if given)


def _plain_settings(choices: Choices) -> dict[str, Any]:
    given = {key: value for key, value in vars(choices).items() if value is not None}
    if choices.ports is not None:
        given["ports"] = [str(parse_forward(each)) for each in choices.ports if each != NONE]
    if choices.mounts is not None:
        mounts = [checked_mount(each) for each in choices.mounts if each != NONE]
        if len({each.node for each in mounts}) < len(mounts):
            raise Failure("--mount names one path of the nodes twice")
        given["mounts"] = list(map(str, mounts))
    if (listen := choices.listen) is not None:
        given["listen"] = "" if listen == NONE else str(parse_endpoint("--listen", listen))
    not_plain = "nodes", "traits", "etcd_files"
    return {key: value for key, value in given.items() if key not in not_plain}


def _check_numbers(choices: Choices) -> None:
    if (choices.simulated or 0) < 0:
        raise Failure(f"--simulated takes a number of nodes, not {choices.simulated}")
    for flag, port in ("--http-port", choices.http_port), ("--https-port", choices.https_port):
        if port is not None and not 0 < port < 65536:
            raise Failure(f"{port} is not a port. Give {flag} a number from 1 to 65535.")
    if (quota := choices.etcd_quota_mib) and not LEAST_QUOTA_MIB <= quota <= MOST_QUOTA_MIB:
        raise Failure(
            f"--etcd-quota takes from {LEAST_QUOTA_MIB} to {MOST_QUOTA_MIB} MiB, or 0 for etcd's "
            f"own 2048, not {quota}"
        )
    timeout = choices.node_timeout_seconds
    if timeout and not LEAST_NODE_TIMEOUT_SECONDS <= timeout <= 24 * 3600:
        raise Failure(
            f"--node-timeout takes from {LEAST_NODE_TIMEOUT_SECONDS} seconds to a day, or 0 for "
            f"Kubernetes' own times, not {timeout}"
        )


def _check_listening(settings: Settings, existing: Settings | None) -> None:
    if settings.listen and settings.offline:
        raise Failure("an --offline cluster reaches no other machine, so it cannot --listen")
    if settings.listen and HUB in (*settings.nodes, *settings.joined):
        raise Failure(f"--listen needs the name {HUB!r}, which a node has. Remove that node first.")
    if existing and existing.joined and len({existing.listen, settings.listen} - {""}) > 1:
        raise Failure(
            f"nodes of other machines know the cluster by its address: {', '.join(existing.joined)}"
            ". Before it gets another, remove each with 'wherry node remove NODE'."
        )


def _all_of(traits: Mapping[str, Sequence[str]]) -> set[tuple[str, str]]:
    return {(node, flag) for node, flags in traits.items() for flag in flags}


def _check_changes(existing: Settings, choices: Choices) -> None:
    there = f"the cluster {existing.name!r} exists"
    anew = f"Delete it with 'wherry down --name {existing.name}', or choose another --name."
    if choices.docker not in (None, existing.docker):
        raise Failure(f"{there}, and runs {'on' if existing.docker else 'without'} Docker. {anew}")
    if choices.ha not in (None, existing.ha):
        raise Failure(f"{there}, and was made {'with' if existing.ha else 'without'} --ha. {anew}")
    if choices.etcd_servers and not existing.etcd_servers:
        raise Failure(f"{there}, and has an etcd of its own. {anew}")
    if existing.docker and choices.offline not in (None, existing.offline):
        raise Failure(f"{there}, and is {'' if existing.offline else 'not '}offline. {anew}")
    if existing.docker and choices.nodes not in (None, len(existing.nodes)):
        raise Failure(
            f"{there}, and its number of nodes is {len(existing.nodes)}. "
            "Change that with 'wherry node add' or 'wherry node remove'."
        )
