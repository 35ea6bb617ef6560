"""Validation of the volume sources that no node here can mount: clouds, networks and drivers.

They are checked all the same, so that a manifest which passes here passes on Kubernetes.
"""

import re
from collections.abc import Iterator, Mapping

from wherry.api.names import dns_subdomain
from wherry.api.objects import Object

from ...field_errors import FieldError, invalid, required, too_long
from ..checks import (
    NEEDED,
    Check,
    Needed,
    all_of,
    between,
    fields,
    is_dns_label,
    is_dns_subdomain,
    one_of,
)
from .paths import stays_inside

_is_partition = between(0, 255, "must be between 1 and 255, inclusive")
_is_lun = between(0, 255)
_named = fields(name=NEEDED)
_ISCSI_NAMES = {
    "iqn": r"iqn\.\d{4}-\d{2}\.[-.a-zA-Z0-9]+:[^,;*&$|\s]+",
    "eui": "eui.[a-zA-Z0-9]{16}",
    "naa": "naa.[a-zA-Z0-9]{32}",
}


def _absolute(path: str, at: str) -> Iterator[FieldError]:
    if not path.startswith("/"):
        yield invalid(at, path, "must be an absolute path")


def _iscsi_name(name: str, at: str) -> Iterator[FieldError]:
    if name[:3] not in _ISCSI_NAMES:
        yield invalid(at, name, "must be valid format starting with iqn, eui, or naa")
    elif not re.fullmatch(_ISCSI_NAMES[name[:3]], name):
        yield invalid(at, name, "must be valid format")


def _iscsi_login(source: Object, at: str) -> Iterator[FieldError]:
    if ("chapAuthDiscovery" in source or "chapAuthSession" in source) and "secretRef" not in source:
        yield required(f"{at}.secretRef")
    if "initiatorName" in source:
        yield from _iscsi_name(source["initiatorName"], f"{at}.initiatorname")


def _flocker(source: Object, at: str) -> Iterator[FieldError]:
    if not source:
        yield required(at, "one of datasetName and datasetUUID is required")
    elif len(source) > 1:
        yield invalid(
            at, "resource", "datasetName and datasetUUID can not be specified simultaneously"
        )
    if "/" in source.get("datasetName", ""):
        yield invalid(f"{at}.datasetName", source["datasetName"], "must not contain '/'")


def _fibre_channel(source: Object, at: str) -> Iterator[FieldError]:
    names = source.get("targetWWNs")
    if not names and "wwids" not in source:
        yield required(f"{at}.targetWWNs", "must specify either targetWWNs or wwids, but not both")
    if names and "wwids" in source:
        why = "targetWWNs and wwids can not be specified simultaneously"
        yield invalid(f"{at}.targetWWNs", names, why)
    if names and "lun" not in source:
        yield required(f"{at}.lun", "lun is required if targetWWNs is specified")
    elif names:
        yield from _is_lun(source["lun"], f"{at}.lun")


def _flex_options(options: Mapping[str, str], at: str) -> Iterator[FieldError]:
    for key in options:
        if f".{key.partition('/')[0].lower()}".endswith((".kubernetes.io", ".k8s.io")):
            yield invalid(f"{at}[{key}]", key, "kubernetes.io and k8s.io namespaces are reserved")


_REGISTRY = "must be a host:port pair or multiple pairs separated by commas"


def _quobyte_registry(registry: str, at: str) -> Iterator[FieldError]:
    if not all(re.fullmatch(r"(\[[^\]]*\]|[^:]*):[^:]*", pair) for pair in registry.split(",")):
        yield invalid(at, registry, _REGISTRY)


def _azure_disk_address(source: Object, at: str) -> Iterator[FieldError]:
    if source["kind"] == "Managed":
        start = "/subscriptions/"
        shape = "{sub-id}/resourcegroups/{group-name}/providers/microsoft.compute/disks/{disk-id}"
    else:
        start, shape = (
            "https://",
            "{account-name}.blob.core.windows.net/{container-name}/{disk-name}.vhd",
        )
    if not source["diskURI"].startswith(start):
        yield from one_of(start + shape)(source["diskURI"], f"{at}.diskURI")


def _csi(source: Object, at: str) -> Iterator[FieldError]:
    driver, here = source["driver"], f"{at}.driver"
    if not driver:
        yield required(here)
    if len(driver) > 63:
        yield too_long(here, 63)
    yield from (invalid(here, driver, problem) for problem in dns_subdomain(driver.lower()))
    if "nodePublishSecretRef" in source:
        if name := source["nodePublishSecretRef"].get("name"):
            yield from is_dns_subdomain(name, f"{at}.name")
        else:
            yield required(f"{at}.nodePublishSecretRef.name")


FOREIGN_SOURCES: Mapping[str, Check] = {
    "awsElasticBlockStore": fields(volumeID=NEEDED, partition=_is_partition),
    "azureDisk": all_of(
        fields(
            diskName=NEEDED,
            diskURI=NEEDED,
            cachingMode=one_of("None", "ReadOnly", "ReadWrite"),
            kind=one_of("Dedicated", "Managed", "Shared"),
        ),
        _azure_disk_address,
    ),
    "azureFile": fields(secretName=NEEDED, shareName=NEEDED),
    "cephfs": fields(monitors=NEEDED),
    "cinder": fields(volumeID=NEEDED, secretRef=_named),
    "csi": _csi,
    "fc": _fibre_channel,
    "flexVolume": fields(driver=NEEDED, options=_flex_options),
    "flocker": _flocker,
    "gcePersistentDisk": fields(pdName=NEEDED, partition=_is_partition),
    "gitRepo": fields(repository=NEEDED, directory=stays_inside),
    "glusterfs": fields(endpoints=NEEDED, path=NEEDED),
    "iscsi": all_of(
        fields(targetPortal=NEEDED, iqn=Needed(_iscsi_name), lun=_is_lun), _iscsi_login
    ),
    "nfs": all_of(fields(server=NEEDED, path=NEEDED), fields(path=_absolute)),
    "photonPersistentDisk": fields(pdID=NEEDED),
    "portworxVolume": fields(volumeID=NEEDED),
    "quobyte": fields(registry=Needed(_quobyte_registry, _REGISTRY), volume=NEEDED),
    "rbd": fields(monitors=NEEDED, image=NEEDED),
    "scaleIO": fields(gateway=NEEDED, system=NEEDED, volumeName=NEEDED),
    "storageos": fields(
        volumeName=Needed(is_dns_label), volumeNamespace=is_dns_label, secretRef=_named
    ),
    "vsphereVolume": fields(volumePath=NEEDED),
}
