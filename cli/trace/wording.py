"""A step of a trace in plain words: who wrote, and what that changed."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from wherry.api.extensions import CONTROLLERS_USER, SCHEDULER_USER
from wherry.api.history import Change, Step, Writer
from wherry.api.objects import encode
from wherry.rules.rollouts import REVISION

MOST_PHRASES, MOST_VALUE_CHARACTERS = 5, 60
_PROGRAMS = {
    CONTROLLERS_USER: "controller manager",
    SCHEDULER_USER: "scheduler",
    "system:apiserver": "API server",
    "wherry:cloud": "cloud",
    "wherry:simulator": "simulated kubelet",
}
_CONDITION = re.compile(r"status\.conditions\[(.*)\]\.(\w+)")
_STATE = re.compile(r"status\.\w*[cC]ontainerStatuses\[(.*)\]\.state\.(\w+)\.(\w+)")
_IMAGE = re.compile(r".*[cC]ontainers\[(.*)\]\.image")
# What follows from the rest, or tells a reader nothing. `-o wide` shows it.
_MINOR = re.compile(
    r"status\.(observedGeneration|fullyLabeledReplicas|unavailableReplicas|startTime|qosClass"
    r"|hostIPs?|podIPs|uncountedTerminatedPods|\w*[cC]ontainerStatuses|conditions)\b.*"
    r"|metadata\.(deletionGracePeriodSeconds|annotations\[wherry\.dev/scheduling-verdicts\]"
    r"|annotations\[(deployment|endpoints)\.kubernetes\.io/(desired|max|last)-.*)"
)
_MINOR_CONDITIONS = ("PodReadyToStartContainers", "ContainersReady")


def who(writer: Writer) -> str:
    user = writer.user
    if user == CONTROLLERS_USER and writer.loop:
        return "garbage collector" if writer.loop == "garbage" else f"{writer.loop} controller"
    if user in _PROGRAMS:
        return _PROGRAMS[user]
    if user.startswith("system:node:"):
        return f"kubelet on {user.removeprefix('system:node:')}"
    name = user.removeprefix("wherry:") or "unknown"
    if user.startswith("system:serviceaccount:"):
        name = user.removeprefix("system:serviceaccount:").replace(":", "/")
    program = "/".join(filter(None, [writer.manager, writer.loop]))
    program = re.sub(r"^kubectl-(client-side-)?(.*)", r"\2", program)  # Leaves the verb.
    return f"{name} ({program})" if program else name


def label(step: Step) -> str:
    return f"{step.kind.lower()}/{step.name}"


def what(step: Step) -> str:
    match step.verb:
        case "noted":
            return f"{'warning' if step.warning else 'event'}: {step.note}"
        case "found":
            return "last written; the history no longer has what changed"
        case "deleted":
            return "removed"
        case "created":
            return ", ".join(["created", *dict.fromkeys(map(_headline, step.changes))])
    phrases = list(_phrases(step.changes)) or list(dict.fromkeys(map(_minor, step.changes)))
    if more := len(phrases[MOST_PHRASES:]) + step.more_changes:
        phrases[MOST_PHRASES:] = [f"and {more} more"]
    return ", ".join(phrases) or "changed only who owns its fields"


def field(change: Change, most_characters: int = MOST_VALUE_CHARACTERS) -> str:
    """One change as it is, such as `spec.replicas: 3 → 5`."""
    if change.new is None:
        return f"{change.path} removed"
    if change.hidden:
        return f"{change.path} {'set' if change.old is None else 'changed'} (value hidden)"
    old, new = (shown(each, most_characters) for each in (change.old, change.new))
    return f"{change.path}: {new}" if change.old is None else f"{change.path}: {old} → {new}"


def shown(value: Any, most_characters: int = MOST_VALUE_CHARACTERS) -> str:
    is_plain = isinstance(value, str) and value and value.isprintable() and value == value.strip()
    text = value if is_plain else "nothing" if value is None else encode(value).decode()
    return text if len(text) <= most_characters else text[: most_characters - 1] + "…"


def _headline(change: Change) -> str:
    if change.path == "spec.replicas":
        return f"{change.new} replica{'' if change.new == 1 else 's'}"
    return f"{'for' if change.path == 'spec.nodeName' else 'image'} {shown(change.new)}"


def _minor(change: Change) -> str:
    if change.path.endswith(".observedGeneration") and change.new:
        return f"has seen generation {shown(change.new)}"
    if condition := _CONDITION.fullmatch(change.path):
        return f"its condition {condition[1]} changed"
    return _count(change) or field(change)


def _count(change: Change) -> str | None:
    """A status leaves out what is zero."""
    old, new = change.old or 0, change.new or 0
    is_count = change.path.startswith("status.") and type(old) is type(new) is int and old != new
    return f"{change.path.removeprefix('status.')}: {old} → {new}" if is_count else None


def _phrases(changes: Sequence[Change]) -> Iterator[str]:
    values = {each.path: each.new for each in changes}
    for change in changes:
        path, old, new = change.path, change.old, change.new
        if condition := _CONDITION.fullmatch(path):
            yield from _condition(condition[1], condition[2], new, values)
        elif state := _STATE.fullmatch(path):
            yield from _container(state[1], state[2], state[3], new, values)
        elif _MINOR.fullmatch(path):
            continue
        elif path == "spec.nodeName" and old is None:
            yield f"bound to {new}"
        elif path == "metadata.deletionTimestamp":
            grace = values.get("metadata.deletionGracePeriodSeconds")
            yield f"asked to end within {grace}s" if grace else "marked for deletion"
        elif path == "status.phase" and new:
            yield f"is {shown(new)}"
        elif path == "status.podIP" and new:
            yield f"has the address {new}"
        elif (image := _IMAGE.fullmatch(path)) and old and new:
            yield f"image of {image[1]}: {shown(old)} → {shown(new)}"
        elif path == f"metadata.annotations[{REVISION}]" and new:
            yield f"revision {shown(new)}"
        elif path != "status.availableReplicas" or new != values.get("status.readyReplicas", -1):
            yield _count(change) or field(change)


def _condition(type_: str, part: str, new: Any, values: dict[str, Any]) -> Iterator[str]:
    here = f"status.conditions[{type_}]"
    status, reason = values.get(f"{here}.status"), values.get(f"{here}.reason")
    if type_ in _MINOR_CONDITIONS or (type_ == "PodScheduled" and "spec.nodeName" in values):
        return
    if part == "status" and new:
        state = {"True": type_, "False": f"not {type_}"}.get(new, f"{type_} {shown(new)}")
        yield f"{state} ({shown(reason)})" if reason else state
    elif part == "reason" and new and not status and type_ != "Initialized":
        yield f"{type_}: {shown(new)}"


def _container(name: str, state: str, part: str, new: Any, values: dict[str, Any]) -> Iterator[str]:
    if new is None:
        return
    if (state, part) == ("running", "startedAt"):
        yield f"container {name} started"
    elif (state, part) == ("waiting", "reason"):
        yield f"container {name} waits ({new})"
    elif (state, part) == ("terminated", "exitCode"):
        ending = f"[{name}].state.terminated.reason"
        reason = next((value for path, value in values.items() if path.endswith(ending)), None)
        yield f"container {name} exited with {new}" + (f" ({reason})" if reason else "")
