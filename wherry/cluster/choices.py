"""What `wherry up`'s flags mean for a new cluster, and for one that exists.

A flag that is not given changes nothing, so a bare `wherry up` always resumes what is there.
"""

from dataclasses import asdict, dataclass, replace

from wherry.failure import Failure

from .settings import Settings, numbered_nodes

DEFAULT_NODES = 3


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


def settle(name: str, choices: Choices, existing: Settings | None) -> Settings:
    given = {key: value for key, value in asdict(choices).items() if value is not None}
    count = given.pop("nodes", None)
    if (choices.simulated or 0) < 0:
        raise Failure(f"--simulated takes a number of nodes, not {choices.simulated}")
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
    }
    for flag, value in needs_docker.items():
        if value and not settings.docker:
            raise Failure(
                f"{flag} needs containers, and this cluster has none (--no-docker). "
                "Its nodes are simulated: choose how many with --simulated."
            )
    return settings


def _check_changes(existing: Settings, choices: Choices) -> None:
    there = f"the cluster {existing.name!r} exists"
    anew = f"Delete it with 'wherry down --name {existing.name}', or choose another --name."
    if choices.docker not in (None, existing.docker):
        raise Failure(f"{there}, and runs {'on' if existing.docker else 'without'} Docker. {anew}")
    if existing.docker and choices.offline not in (None, existing.offline):
        raise Failure(f"{there}, and is {'' if existing.offline else 'not '}offline. {anew}")
    if existing.docker and choices.nodes not in (None, len(existing.nodes)):
        raise Failure(
            f"{there}, and its number of nodes is {len(existing.nodes)}. "
            "Change that with 'wherry node add' or 'wherry node remove'."
        )
