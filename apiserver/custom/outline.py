"""A stored CustomResourceDefinition with its schemas left as bytes.

Schemas are nearly all of a definition. Until a kind is first used, nobody pays for reading them.
"""

from typing import Any

import msgspec

from wherry.api.objects import Json


class _Struct(msgspec.Struct, rename="camel", frozen=True):
    pass


class ScalePaths(_Struct, frozen=True):
    spec_replicas_path: str
    status_replicas_path: str
    label_selector_path: str = ""


class Subresources(_Struct, frozen=True):
    status: dict[str, Any] | None = None
    scale: ScalePaths | None = None


class VersionOutline(_Struct, frozen=True):
    name: str
    schema: msgspec.Raw
    served: bool = False
    storage: bool = False
    deprecated: bool = False
    deprecation_warning: str | None = None
    subresources: Subresources = Subresources()
    additional_printer_columns: list[Json] = []
    selectable_fields: list[Json] = []


class Spec(_Struct, frozen=True):
    group: str
    scope: str
    names: Json
    versions: list[VersionOutline]
    conversion: Json = {}


class Metadata(_Struct, frozen=True):
    name: str
    uid: str
    annotations: dict[str, str] = {}
    finalizers: list[str] = []
    deletion_timestamp: str = ""


class Outline(_Struct, frozen=True):
    metadata: Metadata
    spec: Spec
    status: Json


read_outline = msgspec.json.Decoder(Outline).decode
