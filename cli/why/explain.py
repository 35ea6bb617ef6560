"""The core's three questions: about an object, about a namespace, and about a connection.

report = explain(view, deployment, now)
report.level, report.headline, report.findings, report.as_json()
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from wherry.api import kinds
from wherry.api.objects import Object, controller_of, dig, is_deleting, name_of, uid_of
from wherry.api.types import Pod
from wherry.failure import Failure
from wherry.rules.pods import all_containers, is_alive, phase

from . import (
    autoscalers,
    deletion,
    extensions,
    ingresses,
    jobs,
    nodes,
    pods,
    reach,
    refusals,
    services,
    storage,
    workloads,
)
from .findings import Finding, Level, Path, Ref, Report, ref
from .inquiry import Inquiry, unseen
from .redaction import disclosed
from .view import Hidden, View
from .words import count, listed

Examine = Callable[[Inquiry, Any], Iterable[Finding]]
Standing = Callable[[Any], str]


def _phase(thing: Object) -> str:
    return f"is {dig(thing, 'status.phase', 'Pending')}"


def _exists(_: Object) -> str:
    return "exists"


_WORKLOAD = workloads.examine, workloads.standing
_WEBHOOKS = extensions.examine_webhooks, _exists
# For each kind: what looks for its faults, and what says in a few words how it stands.
_KNOWN: dict[kinds.Kind[Object], tuple[Examine, Standing]] = {
    kinds.PODS: (pods.examine, pods.standing),
    kinds.DEPLOYMENTS: _WORKLOAD,
    kinds.REPLICA_SETS: _WORKLOAD,
    kinds.REPLICATION_CONTROLLERS: _WORKLOAD,
    kinds.STATEFUL_SETS: _WORKLOAD,
    kinds.DAEMON_SETS: _WORKLOAD,
    kinds.JOBS: (jobs.examine_job, jobs.job_standing),
    kinds.CRON_JOBS: (jobs.examine_cron_job, jobs.cron_job_standing),
    kinds.SERVICES: (services.examine, _exists),
    kinds.INGRESSES: (ingresses.examine, ingresses.standing),
    kinds.NODES: (nodes.examine, nodes.standing),
    kinds.POD_DISRUPTION_BUDGETS: (nodes.examine_budget, _exists),
    kinds.RESOURCE_QUOTAS: (refusals.examine_quota, _exists),
    kinds.PERSISTENT_VOLUME_CLAIMS: (storage.examine_claim, _phase),
    kinds.PERSISTENT_VOLUMES: (storage.examine_volume, _phase),
    kinds.NAMESPACES: (deletion.examine_namespace, _phase),
    kinds.HORIZONTAL_POD_AUTOSCALERS: (autoscalers.examine, autoscalers.standing),
    kinds.API_SERVICES: (extensions.examine_api_service, extensions.standing),
    kinds.MUTATING_WEBHOOK_CONFIGURATIONS: _WEBHOOKS,
    kinds.VALIDATING_WEBHOOK_CONFIGURATIONS: _WEBHOOKS,
}
_BY_NAME = {(kind.group, kind.name): both for kind, both in _KNOWN.items()}


def explain(view: View, thing: Object, now: datetime) -> Report:
    return next(explain_each(view, [thing], now))


def explain_each(view: View, things: Iterable[Object], now: datetime) -> Iterator[Report]:
    """Quicker than one by one, since what they share is looked at once."""
    ask = Inquiry(view, now, _examine)
    for thing in things:
        if _is(thing, kinds.NAMESPACES) and not is_deleting(thing):
            yield _survey(ask, name_of(thing))
        else:
            yield _report(ask, ref(thing), _standing(ask, thing), ask.into(thing))


def explain_namespace(view: View, name: str, now: datetime) -> Report:
    """All that is in it. Whoever may not read the Namespace itself can still ask this."""
    ask = Inquiry(view, now, _examine)
    with suppress(Hidden):
        if not (namespace := ask.get(kinds.NAMESPACES, "", name)):
            raise Failure(f'namespaces "{name}" not found')
        if is_deleting(namespace):
            return _report(ask, ref(namespace), "is being deleted", ask.into(namespace))
    return _survey(ask, name)


def explain_reach(view: View, source: Pod, target: Object, now: datetime, port: int = 0) -> Report:
    """`target` is a Service or a pod. Without a `port`, all that it declares are tried."""
    ask, me, who = Inquiry(view, now, _examine), ref(target), ref(source)
    is_service, found = _is(target, kinds.SERVICES), ask.into(target)
    try:
        attempts, ports = _attempts(ask, target, port)
        outcome = reach.from_pod(ask, source, attempts)
        found += [each.under(me) if is_service else each for each in outcome.findings]
        found += [each.under(who) for each in reach.lookups(ask, source)] if is_service else []
    except Hidden as hidden:
        found.append(unseen(hidden).under(me))
        return _report(ask, me, f"may or may not be reachable from {who}", found)
    if phase(source) != "Running" or not is_alive(source):
        found += ask.into(source)
    faults = {each.cause for each in found if each.level is not Level.HEALTHY}
    way = f"from {who} on {ports}"
    if not faults:
        names = listed(f'"{each.name}"' for each in sorted(outcome.allowed_by))
        why = (
            f"NetworkPolicy {names} allows it" if names else "no NetworkPolicy stands between them"
        )
        headline = f"can be reached {way}: {why}"
    elif faults == {"dns-blocked"}:
        headline = f"can be reached {way} by its address, but not by its name"
    elif faults == {"hidden"}:
        headline = f"may or may not be reachable {way}"
    elif outcome.findings and outcome.passed:
        headline = f"can be reached only in part {way}"
    else:
        headline = f"cannot be reached {way}"
    return _report(ask, me, headline, found)


def _attempts(ask: Inquiry, target: Any, port: int) -> tuple[list[reach.Attempt], str]:
    if _is(target, kinds.PODS):
        declared = [p for each in all_containers(target["spec"]) for p in each.get("ports", ())]
        pairs = [(p["protocol"], p["containerPort"]) for p in declared]
        pairs = [each for each in pairs if port in (0, each[1])] or [("TCP", port)] * bool(port)
        if not pairs:
            raise Failure(f"{ref(target)} declares no port: name one with --port")
        return [
            reach.Attempt(target, *each) for each in pairs
        ], f"port {listed(n for _, n in pairs)}"
    if not _is(target, kinds.SERVICES) or not dig(target, "spec.selector"):
        raise Failure(f"--from needs a pod, or a Service that selects pods, not {ref(target)}")
    offered = target["spec"].get("ports", ())
    if not (chosen := [each for each in offered if port in (0, each["port"])]):
        has = listed(each["port"] for each in offered) or "none"
        raise Failure(f"{ref(target)} has no such port: it has {has}")
    return reach.to_service(ask, target, chosen), f"port {listed(e['port'] for e in chosen)}"


def _survey(ask: Inquiry, namespace: str) -> Report:
    """What has a controller here is judged through it, which knows what is only history."""
    things: list[Object] = []
    unread: list[Finding] = []
    for kind in (*extensions.USUAL, *extensions.custom_kinds(ask)):
        try:
            things += ask.all(kind, namespace)
        except Hidden as hidden:
            unread += [unseen(hidden)] * (kind is kinds.PODS)
    uids = {uid_of(each) for each in things}
    roots = [e for e in things if dig(controller_of(e), "uid") not in uids or is_deleting(e)]
    found = ask.into(*roots)
    judged = [each for each in roots if not _is(each, kinds.CONFIG_MAPS) or is_deleting(each)]
    ill = {path[0] for each in found if each.level is not Level.HEALTHY for path in each.paths}
    headline = f"has {count(len(judged), 'object')}, and nothing is wrong"
    if ill:
        headline = f"has trouble with {len(ill)} of {count(len(judged), 'object')}"
        if not any(each.level is Level.BROKEN for each in found):
            headline = f"has {count(len(judged), 'object')}, with {len(ill)} not yet settled"
    elif unread or any(ask.is_hidden(kind, namespace) for kind in extensions.USUAL):
        headline = f"has {count(len(judged), 'object')} that you may read, and none is unwell"
    return _report(ask, Ref("Namespace", "", namespace), headline, found + unread)


def _examine(ask: Inquiry, thing: Object) -> Iterator[Finding]:
    examine, _ = _handlers(thing)
    if is_deleting(thing):
        yield from deletion.examine(ask, thing)
    if _is(thing, kinds.PODS) or is_deleting(thing) == _is(thing, kinds.NAMESPACES):
        yield from examine(ask, thing)


def _standing(ask: Inquiry, thing: Any) -> str:
    if is_deleting(thing):
        return "is being deleted"
    with suppress(Hidden):
        if _is(thing, kinds.SERVICES):
            return services.standing(ask, thing)
    return _handlers(thing)[1](thing)


def _handlers(thing: Object) -> tuple[Examine, Standing]:
    name = thing["apiVersion"].rpartition("/")[0], thing["kind"]
    return _BY_NAME.get(name, (extensions.examine, extensions.standing))


def _is(thing: Object, kind: kinds.Kind[Object]) -> bool:
    return bool(thing["kind"] == kind.name and thing["apiVersion"] == kind.api_version)


def _report(ask: Inquiry, subject: Ref, headline: str, found: Iterable[Finding]) -> Report:
    """Equal causes become one finding, with the evidence of the first of the worst."""
    groups: dict[object, list[Finding]] = {}
    for each in found:
        groups.setdefault((each.cause, each.summary, each.scope), []).append(each)
    findings = []
    for group in groups.values():
        first = min(group, key=lambda each: each.level.rank)
        paths: dict[Path, None] = {path: None for each in group for path in each.paths}
        namespace = next((step.namespace for step in first.paths[0] if step.namespace), "")
        evidence = tuple(disclosed(ask, each, namespace) for each in first.evidence)
        findings.append(replace(first, paths=tuple(paths), evidence=evidence))
    findings.sort(key=lambda each: each.level.rank)
    return Report(subject, headline, findings, list(ask.hidden))
