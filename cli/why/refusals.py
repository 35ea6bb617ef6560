"""A controller may not create its pods. It has recorded the API server's answer, which we read."""

import re
from collections.abc import Iterator

from wherry.api import kinds
from wherry.api.objects import Object, condition, dig, name_of, namespace_of
from wherry.api.quantity import milli
from wherry.rules.quotas import shown

from . import extensions
from .findings import Evidence, Finding, Fix, Ref, finding, ref
from .fixes import change_spec, command, on, patch, workload_of
from .inquiry import Inquiry
from .references import missing
from .words import listed

_QUOTA = re.compile(r"exceeded quota: (\S+), requested: (\S+), used: (\S+), limited: (\S+)")


def examine(ask: Inquiry, owner: Object) -> Iterator[Finding]:
    failure = condition(owner, "ReplicaFailure")
    if failure.get("status") == "True" and failure.get("reason") != "BackOff":
        # The condition keeps the first answer, and an Event has the latest.
        event = ask.last_event(owner, failure.get("reason", ""))
        yield from refused(ask, owner, event.get("message") or failure.get("message", ""))


def refused(ask: Inquiry, owner: Object, message: str) -> Iterator[Finding]:
    namespace, workload = namespace_of(owner), workload_of(ask, owner)
    says = Evidence("API server", message.partition(" is forbidden: ")[2] or message)
    if found := re.search(r'admission webhook "([^"]+)" denied|calling webhook "([^"]+)"', message):
        says = says._replace(foreign=True)
        yield from extensions.webhook(ask, found[1] or found[2], bool(found[1]), says, workload)
    elif found := re.search(r"ValidatingAdmissionPolicy '([^']+)'", message):
        at = Ref("ValidatingAdmissionPolicy", "", found[1])
        summary = f'The admission policy "{found[1]}" refuses the pods.'
        fixes = change_spec(workload, "Do as it says"), Fix("Or read it:", on(at, "describe"))
        yield finding("policy-denied", summary, says, *fixes, at=at, scope=workload)
    elif found := _QUOTA.search(message):
        yield _over_quota(Ref("ResourceQuota", namespace, found[1]), found, says)
    elif found := re.search(r"failed quota: (\S+): must specify", message):
        yield finding(
            "quota-needs-resources",
            f'The quota "{found[1]}" counts resources that the pods do not state, so none is made.',
            says,
            change_spec(workload, "Give each container the requests and limits that are named"),
            Fix("Or create a LimitRange, which gives defaults to all pods of the namespace."),
            at=Ref("ResourceQuota", namespace, found[1]),
            scope=workload,
        )
    elif found := re.search(r'serviceaccount "([^"]+)" not found', message):
        so = "the pods that run as it cannot be created"
        yield missing(ask, kinds.SERVICE_ACCOUNTS, namespace, found[1], so, says)
    elif found := re.search(r"no PriorityClass with name (\S+) was found", message):
        so = "the pods that name it cannot be created"
        yield missing(ask, kinds.PRIORITY_CLASSES, "", found[1], so, says)
    elif found := re.search(r'violates PodSecurity "(\w+)[^"]*": (.*)', message, re.DOTALL):
        looser = "baseline" if found[1] == "restricted" else "privileged"
        label = f"pod-security.kubernetes.io/enforce={looser}"
        relax = command("", "label", "namespace", namespace, label, "--overwrite")
        yield finding(
            "pod-security",
            f'The namespace enforces the "{found[1]}" Pod Security level, which the pods break.',
            says._replace(text=found[2].replace("), ", ")\n")),
            change_spec(workload, "Set the fields that are named"),
            Fix("Or ask less of every pod in the namespace:", relax),
            at=Ref("Namespace", "", namespace),
            scope=workload,
        )
    elif re.search(r"usage per (Pod|Container)|limit to request ratio", message):
        ranges = [ref(each) for each in ask.visible(kinds.LIMIT_RANGES, namespace)]
        yield finding(
            "limit-range",
            "The pods' resources are outside what the namespace's LimitRange allows.",
            says,
            change_spec(workload, "Bring the requests and limits within those bounds"),
            at=ranges[0] if len(ranges) == 1 else None,
            scope=workload,
        )
    else:
        summary = f"The API server refuses what {owner['kind']} {name_of(owner)} asks of it."
        fix = change_spec(workload, "Correct what it names")
        yield finding("refused", summary, says._replace(foreign=True), fix, scope=workload)


def examine_quota(_: Inquiry, quota: Object) -> Iterator[Finding]:
    used, hard = dig(quota, "status.used", {}), dig(quota, "status.hard", {})
    if full := [name for name in hard if milli(used.get(name, "0")) >= milli(hard[name])]:
        figures = (Evidence(name, f"{used.get(name, 0)} of {hard[name]}") for name in full)
        summary = f'The quota "{name_of(quota)}" allows no more {listed(full)}.'
        yield finding("quota-full", summary, *figures).as_note()


def _over_quota(quota: Ref, found: re.Match[str], says: Evidence) -> Finding:
    asked, used, hard = (dict(re.findall(r"([^=,]+)=([^,]+)", found[n])) for n in (2, 3, 4))
    try:
        enough = {name: shown(name, milli(used[name]) + milli(asked[name])) for name in asked}
        figures = [
            Evidence(name, f"a pod needs {asked[name]}, and {used[name]} of {hard[name]} is used")
            for name in asked
        ]
    except (KeyError, ValueError):  # A long message is cut short.
        enough, figures = {}, [says]
    return finding(
        "quota-exceeded",
        f'The quota "{quota.name}" has no room for another pod: it limits {listed(asked)}.',
        *figures,
        Fix("Raise it. This makes room for one more:", patch(quota, {"spec": {"hard": enough}}))
        if enough
        else None,
        Fix("Or run fewer or smaller pods in the namespace."),
        at=quota,
    )
