"""Applies a JSON patch, a merge patch or a strategic merge patch to a copy of an object.

A patch that is malformed is a 400, and one that does not fit the object is a 422.
"""

from typing import Any

from wherry.api.errors import BadRequest, Invalid, TooLarge
from wherry.api.objects import Json, clone, decode, encode, identical

from .bodies import APPLY, check_bounds, decode_json, media_type, too_deep, unsupported
from .model import Schema
from .strategic import strategic_merge

JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

MAX_STEPS = 10_000
MAX_COPIED_BYTES = 3 * 2**20  # Each `copy` can double the object.
MAX_PATH_STEPS = 100_000  # In all the paths of one patch.


def patched(
    schema: Schema, old: Json, data: bytes, content_type: str, duplicates: list[str] | None
) -> Any:
    """The result may be anything, even no object, until it has been through `conform`."""
    media = patch_type(content_type)
    patch = decode_json(data, duplicates)
    if media == JSON_PATCH:
        return _json_patch(clone(old), patch)
    if type(patch) is not dict:
        raise BadRequest("error decoding patch: a merge patch must be a JSON object")
    if media == MERGE_PATCH:
        return _merge(clone(old), patch)
    return strategic_merge(schema, clone(old), patch)


def patch_type(content_type: str) -> str:
    if (media := media_type(content_type)) not in (JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH):
        raise unsupported(JSON_PATCH, MERGE_PATCH, APPLY, STRATEGIC_PATCH)
    return media


def _merge(target: Any, patch: Json) -> Json:
    """RFC 7386."""
    result: Json = target if type(target) is dict else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = _merge(result.get(key), value) if type(value) is dict else value
    return result


def _json_patch(document: Any, steps: Any) -> Any:
    """RFC 6902."""
    from jsonpatch import JsonPatchException
    from jsonpointer import JsonPointerException

    _check_steps(steps)
    copied = 0
    try:
        for number, step in enumerate(steps, 1):
            try:
                if step.get("op") == "copy":
                    text = encode(_resolve(document, step["from"]))
                    if (copied := copied + len(text)) > MAX_COPIED_BYTES:
                        raise TooLarge(f"a JSON patch may copy at most {MAX_COPIED_BYTES} bytes")
                    step = {"op": "add", "path": step["path"], "value": decode(text)}
                document = _take_step(document, step)
            except (JsonPatchException, JsonPointerException, LookupError, TypeError, ValueError):
                raise _does_not_apply(number, steps[number - 1]) from None
        check_bounds(encode(document))
    except RecursionError:  # Steps can stack values on each other.
        raise too_deep() from None
    return document


def _check_steps(steps: Any) -> None:
    if type(steps) is not list or any(type(step) is not dict for step in steps):
        raise BadRequest("error decoding patch: a JSON patch must be an array of objects")
    if len(steps) > MAX_STEPS:
        raise TooLarge(
            "Request entity too large: The allowed maximum operations in a JSON patch is "
            f"{MAX_STEPS}, got {len(steps)}"
        )
    paths = (step.get(key) for step in steps for key in ("path", "from"))
    if sum(path.count("/") for path in paths if type(path) is str) > MAX_PATH_STEPS:
        raise TooLarge(f"the paths of a JSON patch may have {MAX_PATH_STEPS} parts in all")


def _take_step(document: Any, step: Json) -> Any:
    """Kubernetes is more lenient than the RFC, and manifests rely on that.

    A missing key can be replaced and tests equal to null, and `-1` is a list's last item.
    """
    from jsonpatch import JsonPatch
    from jsonpointer import unescape

    operation, path = step["op"], step["path"]
    if type(path) is not str or path[:1] not in ("", "/"):
        raise ValueError(path)
    if operation == "move":
        _resolve(document, step["from"])
    above, _, last = path.rpartition("/")
    parent = _resolve(document, above)
    if path and type(parent) is list and last.startswith("-") and last != "-":
        path = f"{above}/{len(parent) + int(last) + (operation == 'add')}"
    is_missing = bool(path) and type(parent) is dict and unescape(last) not in parent
    if operation == "test":
        if not identical(None if is_missing else _resolve(document, path), step.get("value")):
            raise ValueError(path)
        return document
    if operation == "replace" and is_missing:
        operation = "add"
    return JsonPatch.operations[operation]({**step, "path": path}).apply(document)


def _resolve(document: Any, path: Any) -> Any:
    """The library's own would index into strings, and spell the whole object in its errors."""
    from jsonpointer import JsonPointer

    for part in JsonPointer(path).parts:
        if type(document) not in (dict, list):
            raise LookupError(part)
        document = document[int(part) if type(document) is list else part]
    return document


def _does_not_apply(number: int, step: Json) -> Invalid:
    operation, path = str(step.get("op"))[:20], str(step.get("path"))[:300]
    if operation not in ("add", "remove", "replace", "move", "copy", "test"):
        why = f"unexpected kind of operation: {operation}"
    elif operation == "test":
        why = f"testing value {path} failed"
    elif operation in ("add", "replace") and "value" not in step:
        why = f"{operation} operation does not apply: it has no value"
    else:
        source = f"{str(step.get('from'))[:300]} or " if operation in ("move", "copy") else ""
        why = f"{operation} operation does not apply: doc is missing path: {source}{path}"
    return Invalid(
        "the server rejected our request due to an error in our request: "
        f"step {number} of the JSON patch: {why}"
    )
