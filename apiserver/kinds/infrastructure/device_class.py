"""DeviceClass, and the checks that all kinds of dynamic resource allocation share."""

from collections.abc import Iterator

from wherry.api.kinds import DEVICE_CLASSES
from wherry.api.objects import Json, Object, encode
from wherry.api.types import DeviceClass

from ...cel.errors import CompileError
from ...field_errors import FieldError, invalid, required, too_long
from ...resource import Resource
from ..checks import Faults, Needed, fields, is_dns_subdomain, obeys, shaped
from .csi import is_driver_name
from .lists import at_most, no_longer_than
from .unused import unused_in

MOST_ITEMS = 32
MOST_RAW_BYTES = 10 * 1024

_is_identifier = obeys(
    shaped(
        "[A-Za-z_][A-Za-z0-9_]*",
        "a valid C identifier must start with alphabetic character or '_', followed by a string "
        "of alphanumeric characters or '_'",
        *("my_name", "MY_NAME", "MyName"),
    )
)


def is_attribute_name(name: str, at: str) -> Iterator[FieldError]:
    """`model`, or with its driver's domain, `gpu.example.com/model`."""
    domain, slash, identifier = name.rpartition("/")
    if slash:
        yield from is_driver_name(domain, at)
    if not identifier:
        yield required(at, "name required")
        return
    yield from no_longer_than(32)(identifier, at)
    yield from _is_identifier(identifier, at)


def is_pool_name(name: str, at: str) -> Iterator[FieldError]:
    yield from no_longer_than(253)(name, at)
    for part in name.split("/"):
        yield from is_dns_subdomain(part, at)


def is_raw_object(value: object, at: str) -> Faults:
    if len(encode(value)) > MOST_RAW_BYTES:
        return [too_long(at, MOST_RAW_BYTES)]
    if not isinstance(value, dict):
        return [invalid(at, "<value omitted>", "must be a valid JSON object")]
    return ()


def _opaque(opaque: Object, at: str) -> Iterator[FieldError]:
    yield from is_driver_name(opaque["driver"], f"{at}.driver")
    if opaque.get("parameters") is None:
        yield required(f"{at}.parameters")
    else:
        yield from is_raw_object(opaque["parameters"], f"{at}.parameters")


def _expression(text: str, at: str) -> Faults:
    from ...cel import types  # The language is slow to load.
    from ...cel.admission_scope import compile_as

    # Only selectors may use `cel.bind`, so our checker does not know it.
    if (faults := no_longer_than(MOST_RAW_BYTES)(text, at)) or "cel.bind(" in text:
        return faults
    by_domain = types.map_of(types.STRING, types.map_of(types.STRING, types.DYN))
    device = types.object_of(
        "kubernetes.DRADevice", driver=types.STRING, attributes=by_domain, capacity=by_domain
    )
    try:
        compile_as(text, {"device": device}, [types.BOOL, types.DYN])
    except CompileError as error:
        return [invalid(at, text, str(error))]
    return ()


check_config = fields(opaque=Needed(_opaque))
check_selectors = at_most(MOST_ITEMS, fields(cel=Needed(fields(expression=_expression))))
_check_spec = fields(selectors=check_selectors, config=at_most(MOST_ITEMS, check_config))


def prepare(device_class: Json, old: DeviceClass | None) -> None:
    device_class["spec"].pop("extendedResourceName", None)  # Its feature gate is off.


DEVICE_CLASS = Resource[DeviceClass](
    DEVICE_CLASSES,
    prepare=prepare,
    validate=lambda new, _: _check_spec(new["spec"], "spec"),
    warn=unused_in,
    generation=lambda each: each["spec"],
    returns_deleted=True,
)
