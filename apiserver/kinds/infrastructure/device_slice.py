"""ResourceSlice: some of the devices that a driver offers, and the nodes that can reach them."""

import re
from collections.abc import Iterator, Mapping

from wherry.api.kinds import RESOURCE_SLICES
from wherry.api.objects import Json, Object, dig
from wherry.api.types import ResourceSlice

from ...field_errors import FieldError, invalid, required
from ...resource import AGE, NAME, Resource
from ..checks import Needed, all_of, between, fields, is_dns_label, is_dns_subdomain, present
from ..podspec.placement import check_node_selector
from ..reading import text_column, text_fields
from .csi import is_driver_name
from .device_class import MOST_ITEMS, is_attribute_name, is_pool_name
from .lists import at_most, no_longer_than, unchanged, unique
from .unused import unused_in

_NODE_CHOICES = ("nodeName", "nodeSelector", "allNodes")
_OF_DEVICES = ("name", "attributes", "capacity")  # The feature gates of the others are off.
_NUMBER = "(0|[1-9][0-9]*)"
_TAG = f"({_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SEMANTIC_VERSION = re.compile(
    rf"{_NUMBER}(\.{_NUMBER}){{2}}(-{_TAG}(\.{_TAG})*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?"
)


def prepare(new: Json, old: ResourceSlice | None) -> None:
    spec = new["spec"]
    spec.pop("perDeviceNodeSelection", None)
    spec.pop("sharedCounters", None)
    for device in spec.get("devices") or ():
        for field in device.keys() - _OF_DEVICES:
            del device[field]
        for capacity in device.get("capacity", {}).values():
            capacity.pop("requestPolicy", None)


def validate(new: Object, old: Object | None) -> Iterator[FieldError]:
    spec = new["spec"]
    yield from _check_spec(spec, "spec")
    chosen = present(spec, _NODE_CHOICES)
    one = "exactly one of `nodeName`, `nodeSelector`, `allNodes`, `perDeviceNodeSelection`"
    if not any(spec[field] not in ("", False) for field in chosen):
        yield required("spec", f"{one} is required")
    elif sum(spec[field] not in ("", False) for field in chosen) > 1:
        yield invalid("spec", chosen, f"{one} is required, but multiple fields are set")
    if spec.get("allNodes") is False:
        yield invalid("spec.allNodes", False, "must be either unset or set to true")
    yield from unchanged(spec, dig(old, "spec"), "driver", "nodeName", at="spec.")
    yield from unchanged(spec["pool"], dig(old, "spec.pool"), "name", at="spec.pool.")


def _one_term(selector: Object, at: str) -> Iterator[FieldError]:
    if len(terms := selector.get("nodeSelectorTerms") or ()) != 1:
        yield invalid(f"{at}.nodeSelectorTerms", terms, "must have exactly one node selector term")


def _device(device: Object, at: str) -> Iterator[FieldError]:
    yield from is_dns_label(device["name"], f"{at}.name")
    attributes, capacity = device.get("attributes", {}), device.get("capacity", {})
    if (count := len(attributes) + len(capacity)) > MOST_ITEMS:
        why = f"the total number of attributes and capacities must not exceed {MOST_ITEMS}"
        yield invalid(at, count, why)
    for name, attribute in attributes.items():
        yield from is_attribute_name(name, f"{at}.attributes[{name}]")
        yield from _attribute(attribute, f"{at}.attributes[{name}]")
    for name in capacity:
        yield from is_attribute_name(name, f"{at}.capacity[{name}]")


def _attribute(attribute: Mapping[str, str], at: str) -> Iterator[FieldError]:
    if not attribute:
        yield required(at, "exactly one value must be specified")
    elif len(attribute) > 1:
        yield invalid(at, attribute, "exactly one value must be specified")
    yield from fields(string=no_longer_than(64), version=no_longer_than(64))(attribute, at)
    if "version" in attribute and not _SEMANTIC_VERSION.fullmatch(attribute["version"][:65]):
        why = "must be a string compatible with semver.org spec 2.0.0"
        yield invalid(f"{at}.version", attribute["version"], why)


_check_spec = fields(
    driver=is_driver_name,
    pool=fields(
        name=Needed(is_pool_name),
        resourceSliceCount=between(1, 2**63, "must be greater than zero"),
        generation=between(0, 2**63, "must be greater than or equal to zero"),
    ),
    nodeName=is_dns_subdomain,
    nodeSelector=all_of(check_node_selector, _one_term),
    devices=all_of(at_most(128, _device), unique("name")),
)

RESOURCE_SLICE = Resource[ResourceSlice](
    RESOURCE_SLICES,
    prepare=prepare,
    validate=validate,
    warn=unused_in,
    generation=lambda each: each["spec"],
    returns_deleted=True,
    columns=[
        NAME,
        text_column("Node", "spec.nodeName"),
        text_column("Driver", "spec.driver"),
        text_column("Pool", "spec.pool.name"),
        AGE,
    ],
    fields=text_fields("spec.nodeName", "spec.driver"),
)
