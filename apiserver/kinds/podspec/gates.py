"""Fields whose feature gates are off in Kubernetes 1.34, which drops them from a spec."""

from wherry.api.objects import Json
from wherry.rules.pods import is_sidecar

from .defaults import CONTAINER_LISTS, containers_in


def drop_gated(spec: Json) -> None:
    spec.pop("hostnameOverride", None)
    images = set()
    for volume in spec.get("volumes", ()):
        if "image" in volume:
            images.add(volume["name"])
        if "projected" in volume:
            for source in volume["projected"].get("sources") or ():
                source.pop("clusterTrustBundle", None)
                source.pop("podCertificate", None)
    if images:
        _drop_volumes(spec, images)
    for field in CONTAINER_LISTS:
        for container in spec.get(field) or ():
            if field != "initContainers" or not is_sidecar(container):
                container.pop("restartPolicy", None)
            _drop_from_container(container)


def _drop_from_container(container: Json) -> None:
    container.pop("restartPolicyRules", None)
    if "stopSignal" in container.get("lifecycle", ()):
        del container["lifecycle"]["stopSignal"]
        if not container["lifecycle"]:
            del container["lifecycle"]
    for variable in container.get("env", ()):
        if "valueFrom" in variable:
            variable["valueFrom"].pop("fileKeyRef", None)


def _drop_volumes(spec: Json, names: set[str]) -> None:
    holders = [(spec, "volumes"), *((each, "volumeMounts") for each in containers_in(spec))]
    for holder, field in holders:
        holder[field] = [item for item in holder.get(field, ()) if item["name"] not in names]
        if not holder[field]:
            del holder[field]
