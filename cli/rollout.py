"""`wherry rollout`. A workload's history is kept in objects, so all this is reads and patches."""

import math
from collections.abc import Callable
from typing import Annotated

import typer

from wherry.api import times
from wherry.api.kinds import DAEMON_SETS, DEPLOYMENTS, STATEFUL_SETS
from wherry.api.objects import Json, Object, dig
from wherry.failure import Failure

from .command import group, verb
from .connection import Connection
from .describe_workloads import pod_template
from .flags import Output, Timeout, seconds
from .following import deadline_after, states
from .output import printer
from .problems import Problems
from .rollout_history import history_of
from .rollout_progress import progress
from .targets import Selection, Target, existing
from .terminal import complain, say
from .writing import Writing

_MANAGER = "kubectl-rollout"
_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"


def _rollout(connection: Connection) -> None:
    """Follow, undo, restart or pause the rollout of a Deployment, StatefulSet or DaemonSet.

    Examples:
      wherry rollout status deployment/web
      wherry rollout undo deployment/web
    """


app = group("rollout", _rollout)


@verb(app, "status")
def status(
    connection: Connection,
    selection: Selection,
    watch: Annotated[
        bool, typer.Option("--watch/--no-watch", "-w", help="Go on until it is done.")
    ] = True,
    revision: Annotated[
        int, typer.Option(metavar="NUMBER", help="Fail if another revision takes over.")
    ] = 0,
    timeout: Timeout = "0s",
) -> None:
    """Follow a rollout until it is done.

    Examples:
      wherry rollout status deployment/web --timeout=2m
    """
    deadline = deadline_after(seconds("--timeout", timeout) or math.inf)

    def follow(target: Target) -> None:
        said = ""
        for workload in states(connection.client, target.kind, target.key, deadline):
            if workload is None:
                raise Failure("object has been deleted")
            message, done = progress(workload, revision)
            if message != said:
                say(said := message)
            if done or not watch:
                return
        raise Failure("timed out waiting for the condition")

    _for_each(connection, selection, follow)


@verb(app, "history")
def history(
    connection: Connection,
    selection: Selection,
    revision: Annotated[int, typer.Option(metavar="NUMBER", help="Show this one in full.")] = 0,
    output: Output = "",
) -> None:
    """List a workload's revisions.

    Examples:
      wherry rollout history deployment/web --revision=2
    """
    whole = printer(output) if output else None

    def show(target: Target) -> None:
        revisions = history_of(connection.client, target)
        if revision and revision not in revisions:
            raise Failure("unable to find the specified revision")
        if whole:
            whole(revisions[revision].keeper if revision else target.thing)
        elif revision:
            lines = pod_template(revisions[revision].template)
            say(f"{target} with revision #{revision}\n" + "".join(f"{each}\n" for each in lines))
        elif revisions:
            rows = [("REVISION", "CHANGE-CAUSE")]
            rows += [(str(number), each.cause or "<none>") for number, each in revisions.items()]
            say(f"{target} \n" + "".join(f"{number:<9} {cause}\n" for number, cause in rows))
        else:
            say(f"{target} \nNo rollout history found.")

    _for_each(connection, selection, show)


@verb(app, "undo")
def undo(
    connection: Connection,
    selection: Selection,
    writing: Writing,
    to_revision: Annotated[
        int, typer.Option(metavar="NUMBER", help="If not the one before the latest.")
    ] = 0,
) -> None:
    """Go back to an earlier revision.

    Examples:
      wherry rollout undo deployment/web --to-revision=3
    """

    def roll_back(target: Target) -> None:
        revisions = history_of(connection.client, target)
        if to_revision and to_revision not in revisions:
            raise Failure(f"unable to find specified revision {to_revision} in history")
        if not to_revision and len(revisions) < 2:
            if target.kind != DEPLOYMENTS:
                raise Failure("no last revision to roll back to")
            raise Failure(f'no rollout history found for deployment "{target.key.name}"')
        number = to_revision or sorted(revisions)[-2]
        result: Object = target.thing
        if dig(result, "spec.paused"):
            raise Failure(
                "you cannot rollback a paused deployment; resume it first with "
                "'wherry rollout resume' and try again"
            )
        if revisions[number].is_current:
            outcome = f"skipped rollback (current template already matches revision {number})"
            return writing.report(target, result, outcome)
        if writing.sends:
            change, style = revisions[number].way_back
            options = writing.options(_MANAGER)
            result = connection.client.patch(target.kind, target.key, change, style, **options)
        return writing.report(target, result, "rolled back")

    _for_each(connection, selection, roll_back)


@verb(app, "restart")
def restart(connection: Connection, selection: Selection, writing: Writing) -> None:
    """Replace all pods, by a rollout.

    Examples:
      wherry rollout restart deployment/web
    """

    def stamp(target: Target) -> None:
        if dig(target.thing, "spec.paused"):
            raise _refusal(target, "can't restart paused deployment (run rollout resume first)")
        # Finer than seconds, so that a second restart straight after the first is a change too.
        annotations = {_RESTARTED_AT: times.format_micro_time(times.now())}
        spec = {"template": {"metadata": {"annotations": annotations}}}
        _change(connection, writing, target, spec, "restarted")

    _for_each(connection, selection, stamp)


@verb(app, "pause")
def pause(connection: Connection, selection: Selection, writing: Writing) -> None:
    """Hold back changes of the template, to roll several out as one.

    Examples:
      wherry rollout pause deployment/web
    """

    def hold(target: Target) -> None:
        if target.kind != DEPLOYMENTS:
            raise _refusal(target, "pausing is not supported")
        if dig(target.thing, "spec.paused"):
            raise _refusal(target, "is already paused")
        _change(connection, writing, target, {"paused": True}, "paused")

    _for_each(connection, selection, hold)


@verb(app, "resume")
def resume(connection: Connection, selection: Selection, writing: Writing) -> None:
    """Let a paused rollout go on.

    Examples:
      wherry rollout resume deployment/web
    """

    def release(target: Target) -> None:
        if target.kind != DEPLOYMENTS:
            raise _refusal(target, "resuming is not supported")
        if not dig(target.thing, "spec.paused"):
            raise _refusal(target, "is not paused")
        _change(connection, writing, target, {"paused": None}, "resumed")

    _for_each(connection, selection, release)


def _for_each(connection: Connection, selection: Selection, act: Callable[[Target], None]) -> None:
    with Problems() as problems:
        targets = existing(connection, selection, problems, bare_kind=True)
        if not targets and not problems:
            complain(f"No resources found in {connection.namespace} namespace.")
        for target in targets:
            with problems.noted():
                if target.kind not in (DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS):
                    why = "has no rollouts; only Deployments, StatefulSets and DaemonSets do"
                    raise _refusal(target, why)
                act(target)


def _refusal(target: Target, why: str) -> Failure:
    return Failure(f'{target.kind.resource} "{target.key.name}" {why}')


def _change(
    connection: Connection, writing: Writing, target: Target, spec: Json, outcome: str
) -> None:
    result: Object = target.thing
    if writing.sends:
        options = writing.options(_MANAGER)
        result = connection.client.patch(target.kind, target.key, {"spec": spec}, **options)
    writing.report(target, result, outcome)
