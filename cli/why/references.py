"""Something is named that does not exist: an object, or a key in one."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from wherry.api.kinds import CONFIG_MAPS, SECRETS, Kind
from wherry.api.objects import Object, name_of, namespace_of
from wherry.api.types import Pod

from .findings import Evidence, Finding, Fix, Level, Ref, finding, ref
from .fixes import command, patch
from .inquiry import Inquiry
from .view import Hidden
from .words import listed, nearest

_SOURCES: dict[str, Kind[Object]] = {"configmap": CONFIG_MAPS, "secret": SECRETS}
_NO_OBJECT = re.compile(r'\b(configmap|secret) "([^"]+)" not found')
_NO_KEY = re.compile(r"couldn't find key (\S+) in (ConfigMap|Secret) [^/ ]+/(\S+)")
_NO_FILE = re.compile(r'volume "([^"]+)" : references non-existent (config|secret) key: (\S+)')
_CREATE = {
    "ConfigMap": ("wherry", "configmap {} --from-literal=KEY=VALUE"),
    "Secret": ("wherry", "secret generic {} --from-literal=KEY=VALUE"),
    "ServiceAccount": ("kubectl", "serviceaccount {}"),
    "PriorityClass": ("kubectl", "priorityclass {} --value=1000"),
}


def missing(
    ask: Inquiry,
    kind: Kind[Object],
    namespace: str,
    name: str,
    so: str,
    *parts: Evidence | Fix | None,
) -> Finding:
    """For what was looked for in vain, by us or by the component that is quoted in `parts`."""
    namespace = namespace if kind.namespaced else ""
    at, what = Ref(kind.name, namespace, name, missing=True), f'{kind.name} "{name}"'
    with suppress(Hidden):
        if ask.get(kind, namespace, name):
            summary = f"{what} was missing, but exists now. The next attempt will find it."
            return finding("retrying", summary, level=Level.WAITING, at=at._replace(missing=False))
    advice = ask.once(("advice", at), lambda: list(_advice(ask, kind, at)))
    if any(isinstance(part, Fix) for part in parts):
        advice = advice[:-1]
    summary = f"{what} does not exist, so {so}."
    return finding(f"missing-{kind.name.lower()}", summary, *advice, *parts, at=at)


def missing_source(ask: Inquiry, pod: Pod, message: str) -> Finding | None:
    """If the kubelet's message is about a ConfigMap or a Secret."""
    namespace, says = namespace_of(pod), Evidence("kubelet", message)
    if found := _NO_OBJECT.search(message):
        kind = _SOURCES[found[1]]
        return missing(ask, kind, namespace, found[2], "the pods that use it cannot start", says)
    if found := _NO_KEY.search(message):
        return _missing_key(ask, _SOURCES[found[2].lower()], namespace, found[3], found[1], says)
    if found := _NO_FILE.search(message):
        field = "secret" if found[2] == "secret" else "configMap"
        for source in _sources_in(pod, found[1], field):
            if any(item["key"] == found[3] for item in source.get("items", ())):
                name = source.get("secretName") or source["name"]
                return _missing_key(ask, _SOURCES[field.lower()], namespace, name, found[3], says)
    return None


def _advice(ask: Inquiry, kind: Kind[Object], at: Ref) -> Iterator[Fix]:
    """The last is always how to create it."""
    if near := nearest(at.name, map(name_of, ask.visible(kind, at.namespace))):
        yield Fix(f'There is a {kind.name} "{near}". If that was meant, correct the name.')
    if how := _CREATE.get(kind.name):
        words = [word.format(at.name) for word in how[1].split()]
        yield Fix(
            "Or create it:" if near else "Create it:",
            command(at.namespace, "create", *words, program=how[0]),
        )
    else:
        yield Fix(
            "Create it, or name one that exists. To list those:",
            command(at.namespace, "get", kind.plural),
        )


def _missing_key(
    ask: Inquiry, kind: Kind[Object], namespace: str, name: str, key: str, says: Evidence
) -> Finding:
    at, source = Ref(kind.name, namespace, name), ask.peek(kind, namespace, name)
    keys = sorted({**(source.get("data") or {}), **source.get("binaryData", {})}) if source else []
    if key in keys:
        summary = f'{kind.name} "{name}" has the key "{key}" now. The next attempt will find it.'
        return finding("retrying", summary, level=Level.WAITING, at=at)
    near = ask.once(("key", at, key), lambda: _nearest_key(key, keys))
    return finding(
        "missing-key",
        f'{kind.name} "{name}" has no key "{key}", so the pods that use it cannot start.',
        says,
        Evidence(str(ref(source)), f"has the keys: {listed(keys, 12) or 'none'}")
        if source
        else None,
        Fix(f'There is a key "{near}". If that was meant, correct the name.') if near else None,
        Fix(
            "Add the key:", patch(at, {"stringData" if kind is SECRETS else "data": {key: "VALUE"}})
        ),
        at=at,
    )


def _nearest_key(key: str, keys: list[str]) -> str:
    return next((each for each in keys if each.lower() == key.lower()), "") or nearest(key, keys)


def _sources_in(pod: Pod, volume_name: str, field: str) -> Iterator[Object]:
    volume: Any
    for volume in pod["spec"].get("volumes", ()):
        if volume["name"] == volume_name:
            holders = [volume, *(volume.get("projected", {}).get("sources") or ())]
            yield from (each[field] for each in holders if field in each)
