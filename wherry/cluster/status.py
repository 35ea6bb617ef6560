"""How a cluster is, found out without relying on its API, and never waiting long for anything."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from datetime import timedelta

from wherry.api import times
from wherry.api.errors import ApiError
from wherry.api.extensions import NODE_LEASE_NAMESPACE
from wherry.api.kinds import LEASES, NODES
from wherry.api.objects import Json, Key, dig, name_of
from wherry.client.blocking import BlockingClient
from wherry.client.config import load_config

from .definition import components, host_api_url
from .diagnosis import Facts, diagnose, has_quorum, verdict
from .probes import Member, etcd_members, ready_servers
from .readiness import LEADER_LEASES, leader_of, node_lack
from .runner import Runner

PATIENCE_SECONDS = 4
NODE_SILENCE = timedelta(seconds=40)


def status_of(runner: Runner) -> Json:
    """As `wherry status -o json` prints it."""
    settings, facts = runner.settings, gather(runner)
    problems = diagnose(settings, facts)
    leaders = {role: facts.leaders.get(role) for role in LEADER_LEASES}
    return {
        "name": settings.name,
        "server": host_api_url(settings),
        "health": verdict(facts, problems),
        "components": [{"name": name, "state": state} for name, state in facts.states.items()],
        "leaders": {"etcd": next((x.name for x in facts.members if x.leader), None), **leaders},
        "etcd": {"quorum": has_quorum(facts.members), "members": [*map(_member, facts.members)]},
        "problems": [asdict(each) for each in problems],
    }


def gather(runner: Runner) -> Facts:
    facts = Facts({each: runner.state(each) for each in components(runner.settings)})
    if set(facts.states.values()) == {"stopped"}:  # Its ports may be another program's by now.
        return replace(facts, api_trouble="it is stopped")
    with ThreadPoolExecutor(1) as pool:
        members = pool.submit(etcd_members, runner)
        try:
            facts = _with_what_the_api_knows(runner, facts)
        except ApiError as error:
            facts = replace(facts, api_trouble=error.message)
        return replace(facts, members=members.result())


def _with_what_the_api_knows(runner: Runner, facts: Facts) -> Facts:
    settings, config = runner.settings, load_config(runner.home.kubeconfig)
    with BlockingClient(config, deadline_seconds=PATIENCE_SECONDS) as client:
        leaders = {
            role: leader_of(client, settings, role) if _is_held(client, lease) else None
            for role, lease in LEADER_LEASES.items()
        }
        leases = {name_of(x): x for x in client.list(LEASES, namespace=NODE_LEASE_NAMESPACE).items}
        nodes = {name_of(each): each for each in client.list(NODES).items}
    since = times.now() - NODE_SILENCE
    silence = f"in the last {NODE_SILENCE.seconds} s"
    joined = [name for name in settings.joined if name in nodes]  # Others are only invited.
    troubles = {
        name: lack.replace("since it started", silence)
        for name in (*settings.nodes, *settings.simulated_nodes, *joined)
        if (lack := node_lack(name, nodes.get(name), leases.get(name), since))
    }
    ready = ready_servers(settings) if settings.ha else ["apiserver"]
    unready = [each for each in settings.replicas("apiserver") if each not in ready]
    return replace(facts, unready_servers=unready, leaders=leaders, node_troubles=troubles)


def _is_held(client: BlockingClient, name: str) -> bool:
    lease = client.find(LEASES, Key("kube-system", name))
    if not (renewed := dig(lease, "spec.renewTime")):
        return False
    lasts = timedelta(seconds=dig(lease, "spec.leaseDurationSeconds", 0))
    return times.now() < times.parse_time(renewed) + lasts


def _member(member: Member) -> Json:
    return {
        "name": member.name,
        "healthy": not member.trouble,
        "trouble": member.trouble,
        "version": member.version,
        "sizeBytes": member.size_bytes,
        "usedBytes": member.used_bytes,
        "full": member.full,
    }
