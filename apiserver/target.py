"""What a request asks for, read from its method and URL alone.

Nothing is looked up here, so that a request can be authorized before it learns what exists.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from wherry.api.objects import Key
from wherry.api.selectors import EVERYTHING, Selector, parse_fields

_VERBS = {"POST": "create", "GET": "get", "HEAD": "get", "PUT": "update"}
_OF_A_NAMESPACE = ("status", "finalize")


@dataclass(slots=True)
class Target:
    """Without a `plural` it is a plain path such as `/version`, and the verb is the method's."""

    verb: str
    path: str = ""
    group: str = ""
    version: str = ""
    plural: str = ""
    subresource: str = ""
    namespace: str = ""  # For a Namespace, its own name, as RBAC has it.
    name: str = ""  # Also of a list or watch whose field selector names one object.
    fields: Selector = EVERYTHING  # Of a list, watch or deletecollection.
    rest: str = ""  # What follows the subresource, as in `pods/web/proxy/healthz`.

    @property
    def key(self) -> Key:
        is_namespace = self.plural == "namespaces" and not self.group
        return Key("" if is_namespace else self.namespace, self.name)


def parse_target(method: str, path: str, query: Mapping[str, str]) -> Target:
    match path.strip("/").split("/"):
        case ["api", version, *steps] if steps:
            group = ""
        case ["apis", group, version, *steps] if steps and group:
            pass
        case _:
            return Target(method.lower(), path)
    target = Target(_VERBS.get(method, method.lower()), path, group, version)
    if legacy_watch := steps[0] == "watch" and len(steps) > 1 and target.verb == "get":
        steps = steps[1:]
    if steps[0] == "namespaces" and len(steps) > 1:
        target.namespace = steps[1]
        if len(steps) > 2 and steps[2] not in _OF_A_NAMESPACE:
            steps = steps[2:]
    target.plural, target.name, target.subresource, *_ = *steps, "", ""
    target.rest = "/".join(steps[3:])
    if not all(steps[:3]):  # `pods//status` must not be read as the collection.
        return Target(method.lower(), path)
    if legacy_watch or (not target.name and target.verb in ("get", "delete")):
        _aim_at_collection(target, query, watch=legacy_watch or is_true(query.get("watch")))
    return target


def is_true(parameter: str | None) -> bool:
    """As Kubernetes reads a flag in a query: anything but `false` and `0`."""
    return parameter is not None and parameter.lower() not in ("false", "0")


def _aim_at_collection(target: Target, query: Mapping[str, str], watch: bool) -> None:
    try:
        target.fields = parse_fields(query.get("fieldSelector", ""))
    except ValueError:
        target.fields = EVERYTHING  # Authorized as the widest request, then refused as malformed.
    if target.verb == "delete":
        target.verb = "deletecollection"
    else:
        target.verb = "watch" if watch else "list"
        target.name = target.name or target.fields.exact("metadata.name") or ""
