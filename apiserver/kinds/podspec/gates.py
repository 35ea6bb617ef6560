"""Fields whose feature gates are off in Kubernetes 1.34, which drops them without a word."""

from wherry.api.objects import Json

from .defaults import containers_in


def drop_gated(spec: Json) -> None:
    spec.pop("hostnameOverride", None)
    for volume in spec.get("volumes", ()):
        volume.pop("image", None)
        if "projected" in volume:
            for source in volume["projected"].get("sources") or ():
                source.pop("clusterTrustBundle", None)
                source.pop("podCertificate", None)
    for container in containers_in(spec):
        container.pop("restartPolicyRules", None)
        if lifecycle := container.get("lifecycle"):
            lifecycle.pop("stopSignal", None)
            if not lifecycle:
                del container["lifecycle"]
        for variable in container.get("env", ()):
            if "valueFrom" in variable:
                variable["valueFrom"].pop("fileKeyRef", None)
