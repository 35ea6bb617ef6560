"""Descriptions of Namespaces, ConfigMaps, Secrets and ServiceAccounts, and of any other kind."""

import base64
import re
from collections.abc import Sequence
from contextlib import suppress

from wherry.api.errors import Forbidden, NotFound
from wherry.api.kinds import LIMIT_RANGES, RESOURCE_QUOTAS, SECRETS
from wherry.api.objects import Object, annotations_of, conditions_of, dig, name_of, namespace_of
from wherry.client.blocking import BlockingClient

from . import describe_teams
from .describe_text import (
    Lines,
    date,
    indented,
    labels_and_annotations,
    names,
    related,
    stacked,
    table,
)
from .json_text import plain_text

_ACCOUNT = "kubernetes.io/service-account.name"
_ACRONYMS = ("API", "URL", "UID", "OSB", "GUID")
_SHOWN_ABOVE = ("name", "namespace", "labels", "annotations", "managedFields")


def namespace(client: BlockingClient, thing: Object) -> Lines:
    yield from names(thing)
    yield from labels_and_annotations(thing)
    yield f"Status:\t{dig(thing, 'status.phase', '')}"
    if conditions := conditions_of(thing):
        yield "Conditions:"
        rows = (
            [
                *(each["type"], each["status"], date(each.get("lastTransitionTime"))),
                *(each.get("reason", ""), each.get("message", "")),
            ]
            for each in conditions
        )
        yield from table("Type\tStatus\tLastTransitionTime\tReason\tMessage", rows)
    for kind, describer in ((RESOURCE_QUOTAS, _quotas), (LIMIT_RANGES, _limit_ranges)):
        with suppress(Forbidden, NotFound):  # Better to say nothing than that there are none.
            yield from ("", *describer(client.list(kind, namespace=name_of(thing)).items))


def _quotas(quotas: Sequence[Object], /) -> Lines:
    yield "Resource Quotas" if quotas else "No resource quota."
    for quota in quotas:
        yield f"  Name:\t{name_of(quota)}"
        yield from (f"  {line.lstrip()}" for line in describe_teams.scopes(quota))
        yield from describe_teams.account(quota, "--------\t---\t---")


def _limit_ranges(ranges: Sequence[Object], /) -> Lines:
    yield "Resource Limits" if ranges else "No LimitRange resource."
    if ranges:
        yield from (line[1:] for line in describe_teams.limits(ranges))


def config_map(_: BlockingClient, thing: Object) -> Lines:
    yield from names(thing)
    yield from labels_and_annotations(thing)
    yield "\nData\n===="
    yield from (f"{key}:\n----\n{value}\n" for key, value in sorted(dig(thing, "data", {}).items()))
    yield "\nBinaryData\n===="
    yield from (f"{key}: {size} bytes" for key, size in _sizes(dig(thing, "binaryData", {})))
    yield ""


def secret(_: BlockingClient, thing: Object) -> Lines:
    """Never a value: not even a service account's token, which kubectl shows."""
    yield from names(thing)
    yield from labels_and_annotations(thing)
    yield f"\nType:\t{thing.get('type', '')}\n\nData\n===="
    yield from (f"{key}:\t{size} bytes" for key, size in _sizes(dig(thing, "data", {})))


def _sizes(encoded: Object) -> list[tuple[str, int]]:
    return [(key, len(base64.b64decode(value or ""))) for key, value in sorted(encoded.items())]


def service_account(client: BlockingClient, thing: Object) -> Lines:
    yield from names(thing)
    yield from labels_and_annotations(thing)
    for title, field in (("Image pull", "imagePullSecrets"), ("Mountable", "secrets")):
        yield from stacked(f"{title} secrets", (e.get("name", "") for e in thing.get(field, ())))
    of_type = "type=kubernetes.io/service-account-token"
    tokens = related(client, SECRETS, namespace=namespace_of(thing), fields=of_type)
    own = (each for each in tokens if annotations_of(each).get(_ACCOUNT) == name_of(thing))
    yield from stacked("Tokens", map(name_of, own))


def any_kind(_: BlockingClient, thing: Object) -> Lines:
    yield f"Name:\t{name_of(thing)}"
    yield f"Namespace:\t{namespace_of(thing)}"
    yield from labels_and_annotations(thing)
    metadata = {key: value for key, value in thing["metadata"].items() if key not in _SHOWN_ABOVE}
    yield from _tree({**thing, "metadata": metadata})


def _tree(mapping: Object) -> Lines:
    for key, value in sorted(mapping.items()):
        if not isinstance(value, dict | list):
            yield f"{title_of(key)}:\t{'<nil>' if value is None else plain_text(value)}"
            continue
        yield f"{title_of(key)}:"
        for each in value if isinstance(value, list) else [value]:
            yield from indented(_tree(each) if isinstance(each, dict) else [plain_text(each)])


def title_of(key: str) -> str:
    """`apiVersion` gives `API Version`. What is not a field's name stays as it is."""
    if not re.fullmatch(r"[A-Za-z-]+", key):
        return key
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|-+", key)
    return " ".join(w.upper() if w.upper() in _ACRONYMS else w[0].upper() + w[1:] for w in words)
