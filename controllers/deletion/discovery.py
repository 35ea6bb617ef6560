"""Which kinds the API serves now."""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from wherry.api.errors import ApiError, NotFound
from wherry.api.kinds import Kind
from wherry.api.names import path_segment
from wherry.api.objects import Object, dig
from wherry.client.asynchronous import Client
from wherry.client.protocol import Request

GroupKind = tuple[str, str]  # Names a kind whatever its version.
ANSWER_SECONDS = 5  # An extension's server may be down, and must not hold up the rest.
# Unlike in Kubernetes, an adapter that is down keeps no namespace from being deleted.
STORE_NOTHING = ("metrics.k8s.io", "custom.metrics.k8s.io", "external.metrics.k8s.io")


@dataclass(frozen=True)
class Served:
    kind: Kind[Object]
    verbs: frozenset[str]


@dataclass(frozen=True)
class Discovery:
    kinds: Mapping[GroupKind, Served]  # Each in its preferred version.
    failures: Mapping[str, str]  # By API version: why its kinds are unknown.

    def is_in_doubt(self, group: str) -> bool:
        return any(version.rpartition("/")[0] == group for version in self.failures)


async def discover(client: Client) -> Discovery:
    versions = ["v1"]
    for group in (await client.send(Request("GET", "/apis"))).get("groups") or ():
        if group.get("name") in STORE_NOTHING:
            continue
        offered = [dig(group, "preferredVersion", {}), *dig(group, "versions", ())]
        versions += dict.fromkeys(each["groupVersion"] for each in offered if each)
    answers = await asyncio.gather(*(_ask(client, version) for version in versions))
    kinds: dict[GroupKind, Served] = {}
    failures = {}
    for version, answer in zip(versions, answers, strict=True):
        if isinstance(answer, str):
            failures[version] = answer
        else:
            for served in answer:
                kinds.setdefault((served.kind.group, served.kind.name), served)
    return Discovery(kinds, failures)


def group_kind(reference: Object) -> GroupKind:
    return reference["apiVersion"].rpartition("/")[0], reference["kind"]


async def _ask(client: Client, version: str) -> list[Served] | str:
    """The kinds of one API version, or why they are unknown."""
    root = f"/apis/{version}" if "/" in version else f"/api/{version}"
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            return list(_served(version, await client.send(Request("GET", root))))
    except NotFound:
        return []  # It has just been removed.
    except ApiError as error:
        return error.message
    except TimeoutError:
        return f"no answer within {ANSWER_SECONDS} s"
    except (AttributeError, KeyError, TypeError, ValueError):
        return "the answer is no list of resources"


def _served(version: str, answer: Object) -> Iterator[Served]:
    for each in answer.get("resources") or ():
        if each["name"] and not path_segment(each["name"]):  # Subresources have a slash.
            kind = Kind[Object](version, each["kind"], each["name"], bool(each.get("namespaced")))
            yield Served(kind, frozenset(each.get("verbs") or ()))
