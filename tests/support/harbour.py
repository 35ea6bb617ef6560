"""`extension_server` as a pod's program, behind the Service `harbour`."""

from pathlib import Path

from support import extension_server
from support.kubelet import IMAGE
from support.webhooks import AUTHORITY, a_webhook, proxy_authority_of

from wherry.api.kinds import CONFIG_MAPS, SERVICES
from wherry.cluster import certificates

APP = {"app": "harbour"}
SERVER = {  # On the node's own Python, which spares the test a large image.
    "name": "server",
    "image": IMAGE,
    "command": ["chroot", "/node", "/usr/bin/python3", "/mnt/server.py", "/mnt"],
    "ports": [{"name": "https", "containerPort": 8443}],
    "volumeMounts": [
        {"name": "node", "mountPath": "/node", "readOnly": True},
        {"name": "files", "mountPath": "/node/mnt"},
    ],
}
VOLUMES = [
    {"name": "files", "configMap": {"name": "harbour"}},
    {"name": "node", "hostPath": {"path": "/"}},
]


def prepare(client, namespace):
    """All but the pod."""
    pair = certificates.issue(AUTHORITY, "harbour", hosts=[f"harbour.{namespace}.svc"])
    files = {
        "server.py": Path(extension_server.__file__).read_text(),
        "tls.crt": pair.certificate.decode(),
        "tls.key": pair.key.decode(),
        "proxy-ca.crt": proxy_authority_of(client),
    }
    metadata = {"name": "harbour", "namespace": namespace}
    client.create(CONFIG_MAPS, {"metadata": metadata, "data": files})
    ports = [{"port": 443, "targetPort": "https"}]
    client.create(SERVICES, {"metadata": metadata, "spec": {"selector": APP, "ports": ports}})


def stamping(namespace):
    """A mutating configuration that stamps the ConfigMaps with the label `stamp: NAMESPACE`."""
    service = {"namespace": namespace, "name": "harbour", "path": "/stamp"}
    marked = {"matchLabels": {"stamp": namespace}}
    hook = a_webhook("stamp", {"service": service}, objectSelector=marked)
    return {"metadata": {"name": namespace}, "webhooks": [hook]}
