"""What others add to a cluster: custom resources, webhooks and APIServices.

Of a kind that we do not know we read the conditions whose meaning is customary, and look into
what it owns. Its status may have any shape at all.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

from wherry.api import kinds
from wherry.api.metrics import CONTROLLER_MANAGER
from wherry.api.objects import Object, condition, dig, holds

from . import leaders
from .findings import Evidence, Finding, Fix, Level, Ref, finding, ref
from .fixes import change_spec, on
from .inquiry import Inquiry
from .references import missing
from .view import Hidden
from .words import said

# What is judged in a namespace, and looked for among an owner's dependents.
USUAL: list[kinds.Kind[Object]] = [
    kinds.DEPLOYMENTS,
    kinds.STATEFUL_SETS,
    kinds.DAEMON_SETS,
    kinds.REPLICA_SETS,
    kinds.REPLICATION_CONTROLLERS,
    kinds.CRON_JOBS,
    kinds.JOBS,
    kinds.PODS,
    kinds.SERVICES,
    kinds.INGRESSES,
    kinds.PERSISTENT_VOLUME_CLAIMS,
    kinds.HORIZONTAL_POD_AUTOSCALERS,
    kinds.CONFIG_MAPS,
]
_GOOD = ("Ready", "Available", "Healthy", "Synced", "Succeeded", "Established", "Accepted")
_BAD = ("Failed", "Failure", "Degraded", "Stalled", "Error", "Denied")
_BUILT_IN_GROUP = re.compile(
    r"|apps|autoscaling|batch|policy|(admissionregistration|apiextensions|apiregistration"
    r"|certificates|coordination|discovery|events|(\w+\.)?metrics|networking|node"
    r"|rbac\.authorization|resource|scheduling|storage)\.k8s\.io"
)


def examine(ask: Inquiry, thing: Object) -> Iterator[Finding]:
    me = ref(thing)
    is_custom = _is_custom(thing["apiVersion"].rpartition("/")[0])
    below = ask.into(*dependents(ask, thing)) if is_custom else []
    ill = [each for each in _conditions(thing) if _is_ill(each)]
    says = [Evidence(str(me), said(each), foreign=True) for each in ill]
    if (phase := dig(thing, "status.phase")) in _BAD:
        text = f"phase {phase}: {dig(thing, 'status.message', 'no message')}"
        says.append(Evidence(str(me), text, foreign=True))
    yield from (each.adding(*says) if each.level is Level.BROKEN else each for each in below)
    seen, latest = dig(thing, "status.observedGeneration"), dig(thing, "metadata.generation", 0)
    if says and not any(each.level is Level.BROKEN for each in below):
        is_busy = any(each.level is Level.WAITING for each in below) or (
            bool(ill) and all(each.get("status") == "Unknown" for each in ill)
        )
        yield finding(
            "condition",
            f'The controller of {me.kind} "{me.name}" reports that it is not well.',
            *says,
            Fix("Mend what it reports. Its Events may say more:", on(me, "events --for")),
            level=Level.WAITING if is_busy else Level.BROKEN,
        )
    elif isinstance(seen, int) and seen < latest:
        yield finding(
            "not-reconciled",
            f'The controller of {me.kind} "{me.name}" has not acted on its latest change.',
            Evidence("status", f"is about generation {seen}, and the spec is at {latest}"),
            Fix("If this lasts, see that its operator runs."),
            level=Level.WAITING,
        )


def standing(thing: Object) -> str:
    known = [each for each in _conditions(thing) if each["type"] in _GOOD or _is_ill(each)]
    if not known:
        return "exists, and has no condition that says how it is"
    first = next(filter(_is_ill, known), known[0])
    return f"is {'not ' * (first.get('status') != 'True')}{first['type']}"


def custom_kinds(ask: Inquiry) -> list[kinds.Kind[Object]]:
    with suppress(Hidden):
        return [kind for kind in ask.kinds() if kind.namespaced and _is_custom(kind.group)]
    return []


def dependents(ask: Inquiry, owner: Object) -> Iterator[Object]:
    for kind in (*USUAL, *custom_kinds(ask)):
        with suppress(Hidden):  # The report lists it.
            yield from ask.owned(kind, owner)


def examine_api_service(ask: Inquiry, api: Object) -> Iterator[Finding]:
    if holds(api, "Available") or not (service := dig(api, "spec.service")):
        return
    me = ref(api)
    says = Evidence(str(me), said(condition(api, "Available")))
    if CONTROLLER_MANAGER.items() <= service.items():  # It is no pod, and has no Service.
        summary = f"The controller manager does not answer for the API {me.name}."
        fix = Fix("See how the cluster's components are:", "wherry status")
        yield leaders.absent(ask, "controller manager") or finding(
            "api-unavailable", summary, says, fix
        )
        return
    remove = Fix("If its server was uninstalled, remove the registration:", on(me, "delete"))
    so = f"the API {me.name} is unavailable"
    yield from [each.adding(says, remove) for each in _behind(ask, service, so)] or [
        finding(
            "api-unavailable", f"The server of the API {me.name} does not answer.", says, remove
        )
    ]


def examine_webhooks(ask: Inquiry, configuration: Object) -> Iterator[Finding]:
    for each in configuration.get("webhooks") or ():
        if service := dig(each, "clientConfig.service"):
            yield from _behind(ask, service, f'the webhook "{each["name"]}" cannot be called')


def webhook(
    ask: Inquiry, name: str, has_denied: bool, says: Evidence, workload: Ref
) -> Iterator[Finding]:
    """One that has refused a workload's pods, or could not be asked."""
    both = kinds.MUTATING_WEBHOOK_CONFIGURATIONS, kinds.VALIDATING_WEBHOOK_CONFIGURATIONS
    configurations: list[Object] = [each for kind in both for each in ask.visible(kind)]
    hooks = ((each, hook) for each in configurations for hook in each.get("webhooks") or ())
    at, hook = next(((ref(c), hook) for c, hook in hooks if hook["name"] == name), (None, {}))
    if has_denied:
        fix = change_spec(workload, "Do as it says")
        summary = f'The admission webhook "{name}" refuses the pods.'
        yield finding("webhook-denied", summary, says, fix, at=at, scope=workload)
        return
    summary = f'The admission webhook "{name}" cannot be called, and no pod is made without it.'
    remove = Fix("If it was uninstalled, remove what is left:", on(at, "delete")) if at else None
    fix = Fix("Bring its server back, or give the webhook failurePolicy: Ignore.")
    yield finding("webhook-failed", summary, says, fix, remove, at=at)
    if at and (service := dig(hook, "clientConfig.service")):
        so = f'the webhook "{name}" cannot be called'
        yield from (each.under(at) for each in _behind(ask, service, so))


def _behind(ask: Inquiry, named: Object, so: str) -> list[Finding]:
    key = named.get("namespace", ""), named.get("name", "")
    if service := ask.get(kinds.SERVICES, *key):
        return [each for each in ask.into(service) if each.level is not Level.HEALTHY]
    return [missing(ask, kinds.SERVICES, *key, so)]


def _is_custom(group: str) -> bool:
    return not _BUILT_IN_GROUP.fullmatch(group)


def _conditions(thing: Object) -> list[Object]:
    given = dig(thing, "status.conditions")
    entries = given if isinstance(given, list) else ()
    return [each for each in entries if isinstance(dig(each, "type"), str)]


def _is_ill(entry: Object) -> bool:
    if entry["type"].endswith(_GOOD):
        return entry.get("status") != "True" and not entry["type"].startswith("Not")
    return entry["type"].endswith(_BAD) and entry.get("status") == "True"
