"""`wherry drain`: cordon nodes, then evict their pods as fast as disruption budgets allow."""

import math
import time
from dataclasses import dataclass
from typing import Annotated

import typer

from wherry.api import times
from wherry.api.errors import ApiError, Conflict, NotFound, TooManyRequests
from wherry.api.kinds import DAEMON_SETS, PODS
from wherry.api.objects import Json, key_of, name_of, namespace_of, uid_of
from wherry.api.selectors import field_term
from wherry.api.types import Pod
from wherry.client.blocking import BlockingClient
from wherry.client.protocol import DeleteOptions, Filter

from .command import verb
from .connection import Connection
from .cordon import Nodes, mark
from .drain_plan import Consent, plan
from .flags import DryRun, Timeout, seconds
from .following import deadline_after, snapshots
from .problems import Problems
from .terminal import complain, say, warn
from .writing import Writing

app = typer.Typer()

RETRY_SECONDS = 5


@dataclass(frozen=True)
class Removal:
    pod_labels: Annotated[
        str, typer.Option("--pod-selector", metavar="SELECTOR", help="Only the pods that match.")
    ] = ""
    grace_seconds: Annotated[
        int,
        typer.Option(
            "--grace-period", metavar="SECONDS", help="Time to shut down; -1 is the pod's."
        ),
    ] = -1
    by_deleting: Annotated[
        bool, typer.Option("--disable-eviction", help="Delete the pods, whatever budgets say.")
    ] = False
    timeout: Timeout = "0s"
    dry_run: DryRun = "none"


@verb(app, "drain")
def drain(connection: Connection, nodes: Nodes, consent: Consent, removal: Removal) -> None:
    """Cordon nodes, evict their pods, and wait until those are gone.

    Examples:
      wherry drain node-2 --ignore-daemonsets
      wherry drain node-2 --force --delete-emptydir-data --timeout=2m
    """
    writing, patience = Writing(removal.dry_run), seconds("--timeout", removal.timeout) or math.inf
    with Problems() as problems:
        targets, pending = nodes.found(connection, problems), []
        if problems:
            return
        for node in targets:  # All first, so that no pod moves to a node that is drained next.
            mark(connection, node, writing, cordoned=True)
        for node in targets:
            name = node.key.name
            if errors := _Drain(connection.client, name, removal).run(consent, patience):
                why = errors[0] if len(errors) == 1 else f"[{', '.join(errors)}]"
                complain(
                    f'error: unable to drain node "{name}" due to error: {why}, '
                    "continuing command..."
                )
                pending.append(name)
                problems.add("\n".join(errors))
            else:
                writing.report(node, node.thing, "drained")
        if pending:
            complain("\n ".join(["There are pending nodes to be drained:", *pending]))


class _Drain:
    def __init__(self, client: BlockingClient, node: str, removal: Removal) -> None:
        self._client, self._removal, self._writing = client, removal, Writing(removal.dry_run)
        self._where = Filter(fields=field_term("spec.nodeName", node))
        self._leaving: dict[str, Pod] = {}  # By UID, since a name may come back.
        self._errors: list[str] = []

    def run(self, consent: Consent, patience_seconds: float) -> list[str]:
        """What went wrong, if anything."""
        client, deadline = self._client, deadline_after(patience_seconds)
        pods = client.list(PODS, **self._where | {"labels": self._removal.pod_labels}).items
        todo = plan(pods, consent, lambda key: bool(client.find(DAEMON_SETS, key)), times.now())
        if todo.obstacles:
            return todo.obstacles
        if todo.warnings:
            warn("; ".join(todo.warnings))
        refused = todo.remove
        while (refused or self._leaving) and time.monotonic() < deadline:
            refused = [pod for pod in refused if not self._ask_to_leave(pod)]
            retry_at = min(deadline, deadline_after(RETRY_SECONDS) if refused else math.inf)
            self._see_off(retry_at)
            if refused:
                time.sleep(max(0, retry_at - time.monotonic()))
        late = f"global timeout reached: {self._removal.timeout}"
        self._errors += [f"{self._doing(pod)}: {late}" for pod in refused]
        for pod in self._leaving.values():
            which = f'pod "{name_of(pod)}" in namespace "{namespace_of(pod)}"'
            self._errors.append(f"error when waiting for {which} to terminate: {late}")
        return self._errors

    def _ask_to_leave(self, pod: Pod) -> bool:
        """False if it must be asked again."""
        if not (self._removal.by_deleting and self._writing.sends):
            say(f"evicting pod {key_of(pod)}{self._writing.suffix}")
        try:
            if self._writing.sends:
                self._remove(pod)
        except (NotFound, Conflict):
            pass  # It has gone already, and another may have its name.
        except TooManyRequests as error:
            complain(f"{self._doing(pod)} (will retry after {RETRY_SECONDS}s): {error.message}")
            return False
        except ApiError as error:
            self._errors.append(f"{self._doing(pod)}: {error.message}")
            return True
        if self._removal.dry_run == "none":
            self._leaving[uid_of(pod)] = pod
        return True

    def _remove(self, pod: Pod) -> None:
        options = DeleteOptions(uid=uid_of(pod), dry_run=self._removal.dry_run == "server")
        in_eviction: Json = {"preconditions": {"uid": uid_of(pod)}}
        if (grace := self._removal.grace_seconds) >= 0:
            options["grace_seconds"] = in_eviction["gracePeriodSeconds"] = grace
        if self._removal.by_deleting:
            self._client.delete(PODS, key_of(pod), **options)
            return
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "deleteOptions": in_eviction}
        eviction["metadata"] = key_of(pod)._asdict()
        self._client.create(PODS, eviction, subresource="eviction", dry_run=options["dry_run"])

    def _see_off(self, deadline: float) -> None:
        outcome = "deleted" if self._removal.by_deleting else "evicted"
        for pods in snapshots(self._client, PODS, self._where, deadline) if self._leaving else ():
            staying = set(map(uid_of, pods))
            for uid in [each for each in self._leaving if each not in staying]:
                say(f"pod/{name_of(self._leaving.pop(uid))} {outcome}")
            if not self._leaving:
                return

    def _doing(self, pod: Pod) -> str:
        action = "deleting" if self._removal.by_deleting else "evicting"
        return f'error when {action} pods/"{name_of(pod)}" -n "{namespace_of(pod)}"'
