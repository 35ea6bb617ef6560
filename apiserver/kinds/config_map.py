"""ConfigMap, and the rules for keyed data that Secret shares with it."""

from collections.abc import Iterable, Iterator

from wherry.api.kinds import CONFIG_MAPS
from wherry.api.objects import Object
from wherry.api.types import ConfigMap

from ..auth.front_proxy import authentication_config_map
from ..field_errors import FieldError, invalid, not_allowed, too_long
from ..resource import AGE, NAME, Column, Resource
from .checks import is_config_key

MOST_DATA_BYTES = 1024 * 1024


def validate(config_map: ConfigMap, old: ConfigMap | None) -> Iterator[FieldError]:
    yield from check_frozen(config_map, old, ("data", "binaryData"))
    texts, blobs = config_map.get("data", {}), config_map.get("binaryData", {})
    for key in texts:
        yield from is_config_key(key, f"data[{key}]")
        if key in blobs:
            yield invalid(f"data[{key}]", key, "duplicate of key present in binaryData")
    for key in blobs:
        yield from is_config_key(key, f"binaryData[{key}]")
    size = sum(len(text.encode()) for text in texts.values()) + decoded_size(blobs.values())
    if size > MOST_DATA_BYTES:
        yield too_long("[]", MOST_DATA_BYTES)  # How Kubernetes names the object as a whole.


def check_frozen(new: Object, old: Object | None, data: Iterable[str]) -> Iterator[FieldError]:
    if old and old.get("immutable"):
        for field in ("immutable", *data):
            if new.get(field) != old.get(field):
                yield not_allowed(field, "field is immutable when `immutable` is set")


def decoded_size(in_base64: Iterable[str]) -> int:
    return sum(len(text.rstrip("=")) * 3 // 4 for text in in_base64 if text)


def _count(config_map: ConfigMap) -> int:
    return len(config_map.get("data", ())) + len(config_map.get("binaryData", ()))


CONFIG_MAP = Resource[ConfigMap](
    CONFIG_MAPS,
    short_names=["cm"],
    validate=validate,
    columns=[NAME, Column("Data", lambda config_map, _: _count(config_map)), AGE],
    built_in=authentication_config_map,
)
