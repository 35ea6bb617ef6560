"""Validation of what one version of a definition declares besides its schema."""

import re

from wherry.api.objects import Json, dig

from ..field_errors import duplicate, invalid, required, too_many
from .structural import Faults

COLUMN_TYPES = ("boolean", "date", "integer", "number", "string")
COLUMN_FORMATS = ("byte", "date", "date-time", "double", "float", "int32", "int64", "password")
MOST_SELECTABLE_FIELDS = 8
MOST_WARNING_CHARACTERS = 256

_NEEDS_DOT = "must be a simple json path starting with ."
_SCALE_PATHS = {
    "specReplicasPath": ((".spec.",), ".spec"),
    "statusReplicasPath": ((".status.",), ".status"),
    "labelSelectorPath": ((".spec.", ".status."), "either .spec or .status"),
}


def deprecation_faults(version: Json, at: str) -> Faults:
    if (text := version.get("deprecationWarning")) is None:
        return
    if not version.get("deprecated"):
        yield invalid(at, text, "can only be set for deprecated versions")
    elif len(text) > MOST_WARNING_CHARACTERS:
        yield invalid(at, text, f"must be <= {MOST_WARNING_CHARACTERS} characters long")
    elif not text:
        yield invalid(at, text, "must not be an empty string")
    elif not text.isprintable():
        index = next(index for index, each in enumerate(text) if not each.isprintable())
        why = "must only contain printable UTF-8 characters; non-printable character found at index"
        yield invalid(at, text, f"{why} {index}")


def scale_path_faults(version: Json, at: str) -> Faults:
    if (scale := dig(version, "subresources.scale")) is None:
        return
    for key, (prefixes, under) in _SCALE_PATHS.items():
        here = f"{at}.scale.{key}"
        if not (path := scale.get(key)):
            if key != "labelSelectorPath":
                yield required(here)
        elif not path.startswith("."):
            yield invalid(here, path, _NEEDS_DOT)
        elif not path.startswith(prefixes):
            yield invalid(here, path, f"should be a json path under {under}")


def column_faults(version: Json, at: str) -> Faults:
    for index, column in enumerate(version.get("additionalPrinterColumns", ())):
        here, types = f"{at}[{index}]", f"must be one of {','.join(COLUMN_TYPES)}"
        if not column["name"]:
            yield required(f"{here}.name")
        if not column["type"]:
            yield required(f"{here}.type", types)
        elif column["type"] not in COLUMN_TYPES:
            yield invalid(f"{here}.type", column["type"], types)
        if column.get("format", "byte") not in COLUMN_FORMATS:
            why = f"must be one of {','.join(COLUMN_FORMATS)}"
            yield invalid(f"{here}.format", column["format"], why)
        if not column["jsonPath"]:
            yield required(f"{here}.JSONPath")
        elif not column["jsonPath"].startswith("."):
            yield invalid(f"{here}.JSONPath", column["jsonPath"], _NEEDS_DOT)


def field_faults(version: Json, at: str) -> Faults:
    seen = set()
    for index, field in enumerate(version.get("selectableFields", ())):
        path, here = field["jsonPath"], f"{at}[{index}].jsonPath"
        if not path:
            yield required(here)
        elif why := _why_unselectable(path, dig(version, "schema.openAPIV3Schema", {})):
            yield invalid(here, path, why)
        elif path in seen:
            yield duplicate(here, path)
        else:
            seen.add(path)
    if len(seen) > MOST_SELECTABLE_FIELDS:
        yield too_many(at, len(seen), MOST_SELECTABLE_FIELDS)


def _why_unselectable(path: str, schema: Json) -> str:
    if re.search(r"[\[\]]", path):
        return "is an invalid path: array notation is not allowed"
    if not path.startswith("."):
        return f"is an invalid path: expected [ or . but got: {path.partition('.')[0]}"
    for step in path[1:].split("."):
        found = schema.get("properties", {}).get(step, schema.get("additionalProperties"))
        if type(found) is not dict:
            return "is an invalid path: does not refer to a valid field"
        schema = found
    if path.split(".")[1] == "metadata":
        return "must not point to fields in metadata"
    if schema.get("type") not in ("string", "boolean", "integer"):
        return (
            "must point to a field of type string, boolean or integer. "
            "Enum string fields and strings with formats are allowed."
        )
    return ""
