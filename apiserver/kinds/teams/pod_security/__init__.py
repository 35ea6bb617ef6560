"""Pod Security admission: a namespace's labels say what its pods may ask of their nodes.

Only pods are refused. A workload is warned of, since its pods are what will be turned away.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from wherry.api.errors import forbidden
from wherry.api.kinds import NAMESPACES, PODS
from wherry.api.objects import Key, Object, dig, labels_of

from ....admission.step import Change, step
from ....admission.templates import TEMPLATE_PATHS
from ....field_errors import refusal
from ....store.entries import Query
from ...podspec.defaults import containers_in
from .policy import PREFIX, Standard, check_labels, standard

MOST_PODS_CHECKED = 3000


@step("CREATE", "UPDATE", kinds=[PODS], subresources=["", "ephemeralcontainers"])
async def secure_pod(change: Change) -> None:
    """A pod that was let in before the labels changed stays editable, while it runs nothing new."""
    labels = _policy_labels(change)
    if not labels or (change.old and _images(change.new) == _images(change.old)):
        return
    if verdict := _verdict(standard(labels, "enforce"), change.new):
        raise forbidden(PODS, change.key.name, f"violates {verdict}")
    _advise(change, labels, change.new)


@step("CREATE", "UPDATE", kinds=TEMPLATE_PATHS)
async def advise_on_template(change: Change) -> None:
    labels = _policy_labels(change)
    if labels and (template := dig(change.new, TEMPLATE_PATHS[change.kind])):
        _advise(change, labels, template)


@step("CREATE", "UPDATE", kinds=[NAMESPACES], subresources=None)
async def check_namespace_policy(change: Change) -> None:
    new, old = labels_of(change.new), labels_of(change.old)
    if (faults := list(check_labels(new))) and faults != list(check_labels(old)):
        raise refusal(NAMESPACES, change.key.name, faults)
    after, before = standard(new, "enforce"), standard(old, "enforce")
    is_no_stricter = after.version == before.version and after.strictness <= before.strictness
    if change.old and after.strictness and not is_no_stricter:
        await _warn_of_existing_pods(change, after)


def _policy_labels(change: Change) -> Mapping[str, str]:
    namespace = change.call.server.store.entry(NAMESPACES, Key("", change.key.namespace))
    labels = namespace.labels if namespace else {}
    return {key: value for key, value in labels.items() if key.startswith(PREFIX)}


def _images(pod: Object) -> list[tuple[str, str]]:
    return [(each["name"], each.get("image", "")) for each in containers_in(pod["spec"])]


def _verdict(wanted: Standard, pod: Object) -> str:
    violations = wanted.violations(pod)
    return f"PodSecurity {wanted}: {', '.join(map(str, violations))}" if violations else ""


def _advise(change: Change, labels: Mapping[str, str], pod: Object) -> None:
    if verdict := _verdict(standard(labels, "warn"), pod):
        change.call.warnings.append(f"would violate {verdict}")
    if verdict := _verdict(standard(labels, "audit"), pod):
        change.call.audit_notes[f"{PREFIX}audit-violations"] = f"would violate {verdict}"


async def _warn_of_existing_pods(change: Change, wanted: Standard) -> None:
    pods = change.call.server.store.shelf(PODS).select(Query(change.key.name))
    by_reasons = defaultdict(list)
    for entry in pods[:MOST_PODS_CHECKED]:
        if violations := wanted.violations(entry.decoded()):
            by_reasons[", ".join(each.reason for each in violations)].append(entry.key.name)
        await asyncio.sleep(0)  # Other requests must not wait for all of them.
    warnings = change.call.warnings
    if len(pods) > MOST_PODS_CHECKED:
        share = f"the first {MOST_PODS_CHECKED} of {len(pods)} existing pods"
        warnings.append(f"new PodSecurity enforce level only checked against {share}")
    if by_reasons:
        where = f'existing pods in namespace "{change.key.name}"'
        warnings.append(f"{where} violate the new PodSecurity enforce level {wanted}")
        warnings += sorted(_summaries(by_reasons))


def _summaries(by_reasons: Mapping[str, Sequence[str]]) -> Iterator[str]:
    for reasons, (first, *others) in by_reasons.items():
        more = f" (and {len(others)} other pod{'s' * (len(others) > 1)})" if others else ""
        yield f"{first}{more}: {reasons}"
