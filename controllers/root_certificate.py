"""Every namespace has the ConfigMap `kube-root-ca.crt`, by which pods recognise the API server."""

from contextlib import suppress

from wherry.api.errors import AlreadyExists
from wherry.api.kinds import CONFIG_MAPS, NAMESPACES
from wherry.api.objects import (
    Json,
    Key,
    annotations_of,
    editable,
    is_deleting,
    name_of,
    namespace_of,
)
from wherry.api.types import ConfigMap, Namespace
from wherry.client.controller import Controller

from .context import Context, Loop
from .edits import unless_namespace_is_ending

NAME = "kube-root-ca.crt"
DESCRIPTION = {
    "kubernetes.io/description": "The certificate authority of this cluster's API server. "
    "Use it to verify the server at kubernetes.default.svc."
}


def plan(namespace: Namespace | None, present: ConfigMap | None, certificate: str) -> Json | None:
    """The ConfigMap to write, if any."""
    if namespace is None or is_deleting(namespace):
        return None
    wanted = editable(present or {"metadata": {"namespace": name_of(namespace), "name": NAME}})
    wanted["metadata"]["annotations"] = {**DESCRIPTION, **annotations_of(wanted)}
    wanted["data"] = {"ca.crt": certificate}
    return None if wanted == dict(present or {}) else wanted


def setup(context: Context) -> Loop:
    certificate = context.settings.credential("ca.crt")
    namespaces = context.informers.of(NAMESPACES)
    published = context.informers.only(CONFIG_MAPS, "metadata.name", NAME)

    async def reconcile(name: str) -> None:
        await published.synced.wait()
        present = published.get(Key(name, NAME))
        if wanted := plan(namespaces.get(Key("", name)), present, certificate):
            write = context.client.replace if present else context.client.create
            with suppress(AlreadyExists), unless_namespace_is_ending():
                await write(CONFIG_MAPS, wanted)

    controller = Controller("root-certificate", reconcile)
    controller.watch(namespaces, lambda namespace: [name_of(namespace)])
    published.listen(lambda old, new: controller.queue.add(namespace_of(new or old or {})))
    return controller
