"""Asks a definition's webhook to convert objects, and trusts its answer with nothing unchecked.

Of an object's metadata, a webhook may change only the labels and annotations.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any
from uuid import uuid4

from wherry.api.errors import ApiError
from wherry.api.objects import Json, dig, encode

from ..call import Server
from ..kinds.metadata import check_annotations, check_labels
from ..parts import put
from ..schema.bodies import MAX_DEPTH
from ..webhooks.caller import MOST_REPLY_BYTES, CallFailed, post_review
from .definition_checks import REVIEW_VERSIONS
from .outline import Outline

TIMEOUT_SECONDS = 30
OBJECTS_PER_CALL = 500


async def converted_by_webhook(
    server: Server, outline: Outline, things: Sequence[Json], api_version: str
) -> list[Json]:
    webhook = outline.spec.conversion["webhook"]
    speaks = next(each for each in webhook["conversionReviewVersions"] if each in REVIEW_VERSIONS)
    results = []
    for start in range(0, len(things), OBJECTS_PER_CALL):
        batch = things[start : start + OBJECTS_PER_CALL]
        review = {
            "kind": "ConversionReview",
            "apiVersion": f"apiextensions.k8s.io/{speaks}",
            "request": {"uid": str(uuid4()), "desiredAPIVersion": api_version, "objects": batch},
        }
        room = MOST_REPLY_BYTES + 2 * len(encode(batch))
        try:
            config = webhook["clientConfig"]
            answer = await post_review(server, config, review, TIMEOUT_SECONDS, room)
            results += objects_in(answer, review)
        except CallFailed as error:
            subject = f"{batch[0]['apiVersion']}, Kind={batch[0]['kind']}"
            raise ApiError(f"conversion webhook for {subject} failed: {error}") from error
    return results


def objects_in(answer: Json, review: Json) -> list[Json]:
    request, response = review["request"], answer.get("response")
    if type(response) is not dict:
        raise CallFailed("no response provided")
    if review["apiVersion"].endswith("/v1"):
        for key in "apiVersion", "kind":
            _expect(key, review[key], answer.get(key))
        _expect("response.uid", request["uid"], response.get("uid"))
    if (outcome := dig(response, "result.status", "")) != "Success":
        fallback = f"response.result.status was '{outcome}', not 'Success'"
        raise CallFailed(str(dig(response, "result.message") or fallback)[:2000])
    returned, sent = response.get("convertedObjects"), request["objects"]
    if type(returned) is not list or len(returned) != len(sent):
        count = len(returned) if type(returned) is list else 0
        raise CallFailed(f"returned {count} objects, expected {len(sent)}")
    results = []
    for index, (before, after) in enumerate(zip(sent, returned, strict=True)):
        try:
            results.append(_checked(before, after, request["desiredAPIVersion"]))
        except CallFailed as error:
            raise CallFailed(f"returned invalid object at index {index}: {error}") from None
    return results


def _checked(before: Json, after: Any, api_version: str) -> Json:
    if type(after) is not dict or type(after.get("metadata")) is not dict:
        raise CallFailed("missing metadata in converted object")
    if _is_deeper(after, MAX_DEPTH):
        raise CallFailed(f"it is more than {MAX_DEPTH} levels deep")
    _expect("apiVersion", api_version, after.get("apiVersion"))
    for path in "kind", "metadata.name", "metadata.namespace", "metadata.uid":
        _expect(path, dig(before, path, ""), dig(after, path, ""))
    metadata = dict(before["metadata"])
    for key, check in ("labels", check_labels), ("annotations", check_annotations):
        if (given := after["metadata"].get(key) or None) == metadata.get(key):
            continue
        if given and (type(given) is not dict or {*map(type, given.values())} != {str}):
            raise CallFailed(f"metadata.{key} must map strings to strings")
        for fault in check(given or {}, f"metadata.{key}"):
            raise CallFailed(f"{fault.field}: {fault.message}")
        put(metadata, key, given)
    return {**after, "metadata": metadata}


def _expect(field: str, wanted: str, given: object) -> None:
    if given != wanted:
        raise CallFailed(f'expected {field}="{wanted}", got "{given or ""!s:.300}"')


def _is_deeper(value: Json, most: int) -> bool:
    level: list[Any] = [value]
    for _ in range(most):
        parts = chain.from_iterable(e.values() if type(e) is dict else e for e in level)
        if not (level := [each for each in parts if type(each) in (dict, list)]):
            return False
    return True
