"""`wherry describe`. A kind gets a layout of its own by a line in `DESCRIBERS`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import typer

from wherry.api import times
from wherry.api.errors import NotFound
from wherry.api.kinds import EVENTS
from wherry.api.objects import Object, dig, name_of, namespace_of, uid_of
from wherry.api.selectors import field_term
from wherry.client.blocking import BlockingClient

from . import (
    describe_autoscalers,
    describe_basics,
    describe_jobs,
    describe_nodes,
    describe_pods,
    describe_services,
    describe_storage,
    describe_teams,
    describe_workloads,
)
from .command import verb
from .connection import Connection
from .describe_text import Lines, aligned, related, table
from .events import interval, last_seen
from .problems import Problems
from .targets import Query, Selection, Target, fetch, queries
from .terminal import complain, say

app = typer.Typer()

DESCRIBERS: dict[str, Callable[[BlockingClient, Object], Lines]] = {
    "configmaps": describe_basics.config_map,
    "cronjobs.batch": describe_jobs.cron_job,
    "daemonsets.apps": describe_workloads.daemon_set,
    "deployments.apps": describe_workloads.deployment,
    "horizontalpodautoscalers.autoscaling": describe_autoscalers.horizontal,
    "ingresses.networking.k8s.io": describe_services.ingress,
    "jobs.batch": describe_jobs.job,
    "limitranges": describe_teams.limit_range,
    "namespaces": describe_basics.namespace,
    "nodes": describe_nodes.node,
    "persistentvolumeclaims": describe_storage.claim,
    "poddisruptionbudgets.policy": describe_teams.budget,
    "pods": describe_pods.pod,
    "replicasets.apps": describe_workloads.replica_set,
    "resourcequotas": describe_teams.quota,
    "secrets": describe_basics.secret,
    "serviceaccounts": describe_basics.service_account,
    "services": describe_services.service,
    "statefulsets.apps": describe_workloads.stateful_set,
}
_WITHOUT_EVENTS = ("limitranges", "namespaces", "resourcequotas", "secrets")


@verb(app, "describe")
def describe(
    connection: Connection,
    selection: Selection,
    show_events: Annotated[bool, typer.Option(help="End with the object's events.")] = True,
) -> None:
    """Show objects in detail, with their events. The start of a name is enough.

    Examples:
      wherry describe node node-1
      wherry describe pods -l app=web
      wherry describe -f examples/hello.yaml
    """
    with Problems() as problems:
        targets, guessed = [], False
        for query in queries(connection, selection, problems, bare_kind=True):
            with problems.noted():
                targets += (found := _fetch_by_prefix(connection, query))
                guessed |= any(query.name not in ("", each.key.name) for each in found)
        if not targets and not problems:
            where = "" if selection.all_namespaces else f" in {connection.namespace} namespace."
            complain(f"No resources found{where}")
        for index, target in enumerate(targets):
            resource, client = target.kind.resource, connection.client
            lines = list(DESCRIBERS.get(resource, describe_basics.any_kind)(client, target.thing))
            if show_events and resource not in _WITHOUT_EVENTS:
                lines += _events(client, target.thing)
            before, after = ("", "\n") if guessed else ("\n\n" * bool(index), "")
            say(before + aligned(lines), end=after)


def _fetch_by_prefix(connection: Connection, query: Query) -> list[Target]:
    try:
        return fetch(connection, query)
    except NotFound:
        others = [] if query.source else fetch(connection, replace(query, name=""))
        if alike := [each for each in others if each.key.name.startswith(query.name)]:
            return alike
        raise


def _events(client: BlockingClient, thing: Object) -> Lines:
    terms = {"name": name_of(thing), "kind": thing["kind"]}
    fields = ",".join(field_term(f"involvedObject.{key}", value) for key, value in terms.items())
    # Not those of an earlier object of this name. A kubelet may give its Node's name as the uid.
    uids = ("", uid_of(thing), name_of(thing))
    found = related(client, EVENTS, namespace=namespace_of(thing), fields=fields)
    events = [each for each in found if dig(each, "involvedObject.uid", "") in uids]
    if not events:
        yield "Events:\t<none>"
        return
    rows = (
        [
            each.get("type", ""),
            each.get("reason", ""),
            interval(each, times.now()),
            dig(each, "source.component") or each.get("reportingComponent", ""),
            each.get("message", "").strip(),
        ]
        for each in sorted(events, key=last_seen)
    )
    yield "Events:"
    yield from table("Type\tReason\tAge\tFrom\tMessage", rows, "----\t------\t----\t----\t-------")
