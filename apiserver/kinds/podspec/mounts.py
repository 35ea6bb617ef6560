"""Validation of where a container puts the pod's volumes."""

from collections.abc import Iterator

from wherry.api.objects import Object, dig

from ...field_errors import FieldError, invalid, missing, not_allowed, required
from ..checks import one_of
from .paths import stays_inside

_is_propagation = one_of("Bidirectional", "HostToContainer", "None")
_is_recursion = one_of("Disabled", "Enabled", "IfPossible")


def check_mounts(container: Object, volumes: Object, at: str) -> Iterator[FieldError]:
    devices = container.get("volumeDevices", ())
    device_names = {device["name"] for device in devices} if devices else ()
    device_paths = {device["devicePath"] for device in devices} if devices else ()
    paths = set()
    for index, mount in enumerate(container.get("volumeMounts", ())):
        here, name, path = f"{at}.volumeMounts[{index}]", mount["name"], mount["mountPath"]
        if not name:
            yield required(f"{here}.name")
        if name not in volumes:
            yield missing(f"{here}.name", name)
        if not path:
            yield required(f"{here}.mountPath")
        if path in paths:
            yield invalid(f"{here}.mountPath", path, "must be unique")
        paths.add(path)
        if name in device_names:
            yield invalid(f"{here}.name", name, "must not already exist in volumeDevices")
        if path in device_paths:
            why = "must not already exist as a path in volumeDevices"
            yield invalid(f"{here}.mountPath", path, why)
        if len(mount) > 2 + ("readOnly" in mount):
            yield from _options(mount, container, f"{at}.volumeMounts", here)
    if devices:
        yield from _devices(container, volumes, f"{at}.volumeDevices")


def _options(mount: Object, container: Object, at: str, here: str) -> Iterator[FieldError]:
    """Kubernetes names most of these by the list's path, without the index."""
    if "subPath" in mount:
        yield from stays_inside(mount["subPath"], f"{at}.subPath")
    if "subPathExpr" in mount:
        if "subPath" in mount:
            why = "subPathExpr and subPath are mutually exclusive"
            yield invalid(f"{here}.subPathExpr", mount["subPathExpr"], why)
        yield from stays_inside(mount["subPathExpr"], f"{at}.subPathExpr")
    propagation = mount.get("mountPropagation", "None")
    yield from _is_propagation(propagation, f"{at}.mountPropagation")
    if propagation == "Bidirectional" and not dig(container, "securityContext.privileged"):
        why = "Bidirectional mount propagation is available only to privileged containers"
        yield not_allowed(f"{at}.mountPropagation", why)
    recursion = mount.get("recursiveReadOnly", "Disabled")
    yield from _is_recursion(recursion, f"{at}.recursiveReadOnly")
    if recursion in ("Enabled", "IfPossible"):
        if "readOnly" not in mount:
            why = "may only be specified when readOnly is true"
            yield not_allowed(f"{at}.recursiveReadOnly", why)
        if propagation != "None":
            why = "may only be specified when mountPropagation is None or not specified"
            yield not_allowed(f"{at}.recursiveReadOnly", why)


def _devices(container: Object, volumes: Object, at: str) -> Iterator[FieldError]:
    mounts = container.get("volumeMounts", ())
    mount_names, mount_paths = {m["name"] for m in mounts}, {m["mountPath"] for m in mounts}
    names, paths = set(), set()
    for index, device in enumerate(container["volumeDevices"]):
        name, name_at = device["name"], f"{at}[{index}].name"
        path, path_at = device["devicePath"], f"{at}[{index}].devicePath"
        if not name:
            yield required(name_at)
        if name in names:
            yield invalid(name_at, name, "must be unique")
        if name not in volumes:
            yield missing(name_at, name)
        elif volumes[name].keys().isdisjoint(["persistentVolumeClaim", "ephemeral"]):
            why = "can only use volume source type of PersistentVolumeClaim or Ephemeral"
            yield invalid(name_at, name, f"{why} for block mode")
        if not path:
            yield required(path_at)
        if path in paths:
            yield invalid(path_at, path, "must be unique")
        if ".." in path.split("/"):
            yield invalid(path_at, path, "can not contain backsteps ('..')")
        if name in mount_names:
            yield invalid(name_at, name, "must not already exist in volumeMounts")
        if path in mount_paths:
            yield invalid(path_at, path, "must not already exist as a path in volumeMounts")
        names.add(name)
        paths.add(path)
