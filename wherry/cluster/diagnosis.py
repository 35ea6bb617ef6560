"""What is wrong with a cluster, and what to do about it. `status.py` gathers the facts.

A fault is named once, at its root: with etcd down, that no leader is known is no news.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from .definition import front
from .probes import Member
from .runner import State
from .settings import HUB, SIMULATOR, Settings

NEARLY_FULL = 0.8
DEFAULT_QUOTA_MIB = 2048

Verdict = Literal["healthy", "degraded", "down"]


@dataclass(frozen=True)
class Facts:
    states: Mapping[str, State]
    members: Sequence[Member] = ()
    api_trouble: str = ""  # With it, what follows is unknown.
    unready_servers: Sequence[str] = ()
    leaders: Mapping[str, str | None] = field(default_factory=dict)  # By role, if one is at work.
    node_troubles: Mapping[str, str] = field(default_factory=dict)  # By node.


@dataclass(frozen=True)
class Problem:
    component: str
    what: str
    remedy: str


def verdict(facts: Facts, problems: Sequence[Problem]) -> Verdict:
    return "down" if facts.api_trouble else "degraded" if problems else "healthy"


def diagnose(settings: Settings, facts: Facts) -> list[Problem]:
    if set(facts.states.values()) == {"stopped"}:
        return [Problem("", "the cluster is stopped", _start(settings))]
    return [
        *_of_processes(settings, facts),
        *_of_etcd(settings, facts),
        *_of_api(settings, facts),
        *_of_leaders_and_nodes(settings, facts),
    ]


def has_quorum(members: Sequence[Member]) -> bool:
    """A member is without trouble only if it has just heard from a majority."""
    return any(not each.trouble for each in members)


def _of_processes(settings: Settings, facts: Facts) -> Iterator[Problem]:
    for component, state in facts.states.items():
        if state != "running":
            remedy = _start(settings)
            if component in settings.nodes:
                verb = "start" if state == "stopped" else "heal"
                remedy = f"Run 'wherry node {verb} {component} --name {settings.name}'."
            if state == "stopped":
                remedy += f" If it stops again: {_log(settings, component)}"
            yield Problem(component, f"{component} is {state}", remedy)


def _of_etcd(settings: Settings, facts: Facts) -> Iterator[Problem]:
    members, outside = facts.members, bool(settings.etcd_servers)
    running = [each for each in members if facts.states.get(each.name, "running") == "running"]
    if not has_quorum(members) and len(running) <= len(members) // 2:
        if len(members) > 1:
            what = f"etcd has no quorum: {len(running)} of its {len(members)} members can run"
            yield Problem("etcd", what, f"{_start(settings)} Pods and Services go on meanwhile.")
        return
    for member in (each for each in running if each.trouble):
        remedy = "Ask whoever runs that etcd." if outside else _look(settings, member.name)
        yield Problem(member.name, f"{member.name} does not serve: {member.trouble}", remedy)
    quota = (settings.etcd_quota_mib or DEFAULT_QUOTA_MIB) << 20
    room = "Delete large objects, or raise the quota"
    room += "." if outside else f" with 'wherry up --name {settings.name} --etcd-quota MIB'."
    if any(each.full for each in members):
        yield Problem("etcd", "etcd is full, and takes only deletes", room)
    elif not outside and any(each.used_bytes > NEARLY_FULL * quota for each in members):
        yield Problem("etcd", "etcd is nearly full", room)


def _of_api(settings: Settings, facts: Facts) -> Iterator[Problem]:
    if not has_quorum(facts.members) or facts.states[front(settings)] != "running":
        return
    servers = [each for each in settings.replicas("apiserver") if facts.states[each] == "running"]
    for server in servers:
        if facts.api_trouble or server in facts.unready_servers:
            cause = f": {facts.api_trouble}" if facts.api_trouble else ""
            yield Problem(server, f"{server} is not ready{cause}", _look(settings, server))


def _of_leaders_and_nodes(settings: Settings, facts: Facts) -> Iterator[Problem]:
    for role, leader in facts.leaders.items():
        able = [each for each in settings.replicas(role) if facts.states[each] == "running"]
        if able and leader not in able:
            remedy = f"An election takes up to 10 s. After that: {_log(settings, able[0])}"
            yield Problem(able[0], f"no replica of {role} leads", remedy)
    for node, trouble in facts.node_troubles.items():
        component = node if node in settings.nodes else SIMULATOR
        if node not in settings.joined:
            if facts.states[component] == "running":
                yield Problem(component, trouble, _look(settings, component))
        elif facts.states.get(HUB, "running") == "running":
            remedy = (
                f"On its machine, see 'docker logs {settings.name}-joined-{node}'. If it is gone "
                f"for good, run 'wherry node remove {node} --name {settings.name}'."
            )
            yield Problem(node, trouble, remedy)


def _start(settings: Settings) -> str:
    return f"Run 'wherry start --name {settings.name}'."


def _log(settings: Settings, component: str) -> str:
    return f"see 'wherry logs --component {component} --name {settings.name}'."


def _look(settings: Settings, component: str) -> str:
    return f"For the cause, {_log(settings, component)}"
