"""Every pod runs as a service account, and gets its token and its image pull secrets.

Unlike Kubernetes, a pod need not wait until a controller has made a new namespace's `default`
account: it is admitted as if that were there.
"""

from wherry.api.errors import forbidden
from wherry.api.kinds import PODS, SERVICE_ACCOUNTS
from wherry.api.objects import Json, Key, Object, annotations_of, clone, random_suffix

from ..kinds.podspec.volumes import TOKEN_PROJECTION
from .step import Change, step

TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"
_VOLUME_PREFIX = "kube-api-access-"


@step("CREATE", kinds=[PODS])
async def use_service_account(change: Change) -> None:
    if "kubernetes.io/config.mirror" in annotations_of(change.new):
        return  # It only shows a pod that a kubelet runs by itself.
    spec = change.new["spec"]
    name = spec["serviceAccount"] = spec.setdefault("serviceAccountName", "default")
    key = Key(change.key.namespace, name)
    account = await change.call.server.store.lookup(SERVICE_ACCOUNTS, key)
    if account is None and name != "default":
        why = f'error looking up service account {key}: serviceaccount "{name}" not found'
        raise forbidden(PODS, change.key.name, why)
    equip(spec, account or {})


def equip(spec: Json, account: Object) -> None:
    if spec.get("automountServiceAccountToken", account.get("automountServiceAccountToken", True)):
        _mount_token(spec)
    if "imagePullSecrets" in account and "imagePullSecrets" not in spec:
        spec["imagePullSecrets"] = clone(account["imagePullSecrets"])


def _mount_token(spec: Json) -> None:
    """A container that mounts something of its own at the token's path keeps that."""
    lacking = [
        container
        for container in (*spec.get("initContainers", ()), *(spec.get("containers") or ()))
        if not any(mount["mountPath"] == TOKEN_PATH for mount in container.get("volumeMounts", ()))
    ]
    if not lacking:
        return
    volumes = spec.setdefault("volumes", [])
    name = next((each["name"] for each in volumes if each["name"].startswith(_VOLUME_PREFIX)), None)
    if name is None:
        name = _VOLUME_PREFIX + random_suffix()
        volumes.append({"name": name, "projected": clone(TOKEN_PROJECTION)})
    for container in lacking:
        mount = {"name": name, "readOnly": True, "mountPath": TOKEN_PATH}
        container.setdefault("volumeMounts", []).append(mount)
