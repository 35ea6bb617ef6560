"""One pod's volumes: the one place where each type is prepared.

To add a type, give `PodVolumes` a method for it and list that in `_preparers`. Preparing is
repeated after the kubelet's restart, so it must be idempotent. All that it makes for the pod alone
lies under the pod's folder, which the runtime unmounts and removes as a whole.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from wherry.api import times
from wherry.api.errors import ApiError
from wherry.api.kinds import SERVICE_ACCOUNTS
from wherry.api.objects import Json, Object, dig, name_of, namespace_of, uid_of
from wherry.api.quantity import whole
from wherry.api.types import Container, Pod, Volume
from wherry.client import protocol
from wherry.rules.resources import allocatable, pod_amounts

from .claims import claim_folder
from .context import NodeContext
from .environment import ConfigError, Surroundings, expand
from .projection import Projection
from .runtime import Mount, RuntimeFailure
from .sources import OnChange

RENEW_AFTER_SHARE = 0.8
RENEW_AT_LEAST_EVERY = timedelta(hours=24)


@dataclass(frozen=True)
class Prepared:
    path: str
    read_only: bool = False
    follows_sources: bool = False  # It is prepared again whenever they change.


@dataclass(frozen=True)
class _Token:
    text: str = field(repr=False)
    renew_at: datetime


class PodVolumes:
    def __init__(self, context: NodeContext, on_change: OnChange) -> None:
        self._context, self._on_change = context, on_change
        self._storage = context.runtime.storage
        self._prepared: dict[str, Prepared] = {}
        self._tokens: dict[tuple[str, str], _Token] = {}

    @property
    def renew_at(self) -> datetime | None:
        """When `prepare` must be called again although no source has changed."""
        return min((token.renew_at for token in self._tokens.values()), default=None)

    async def prepare(self, pod: Pod) -> None:
        """Raises ConfigError for the first volume that failed, after trying all."""
        problems = []
        for volume in pod["spec"].get("volumes", ()):
            if (known := self._prepared.get(volume["name"])) and not known.follows_sources:
                continue
            try:
                self._prepared[volume["name"]] = await self._prepare(pod, volume)
            except (ApiError, ConfigError, OSError, RuntimeFailure) as error:
                problems.append(f'MountVolume.SetUp failed for volume "{volume["name"]}" : {error}')
        if problems:
            raise ConfigError(problems[0])

    def mounts(self, pod: Pod, container: Container, env: Mapping[str, str]) -> list[Mount]:
        mounts = []
        for index, wanted in enumerate(container.get("volumeMounts", ())):
            if not (volume := self._prepared.get(wanted["name"])):
                raise ConfigError(f'cannot find volume "{wanted["name"]}" to mount')
            mount = Mount(
                volume.path,
                "/" + wanted["mountPath"].lstrip("/"),
                volume.read_only or wanted.get("readOnly", False),
                wanted.get("mountPropagation", "None"),
            )
            if inside := wanted.get("subPath") or expand(wanted.get("subPathExpr", ""), env):
                slot = f"{container['name']}.{index}"
                try:
                    source = self._storage.sub_path(uid_of(pod), slot, volume.path, inside)
                except (OSError, RuntimeFailure) as error:
                    what = f'failed to prepare subPath for volumeMount "{wanted["name"]}"'
                    raise ConfigError(f"{what}: {error}") from error
                mount = replace(mount, source=source)
            mounts.append(mount)
        return mounts

    async def _prepare(self, pod: Pod, volume: Volume) -> Prepared:
        sources: Object = volume
        type_ = next((key for key in volume if key != "name"), "emptyDir")
        if self._context.runtime.simulated:  # It has no files, and no right to read their sources.
            return Prepared("")
        if preparer := self._preparers().get(type_):
            return await preparer(pod, volume["name"], type_, sources.get(type_) or {})
        raise ConfigError(f"this node cannot set up a volume of type {type_}")

    def _preparers(self) -> dict[str, Callable[[Pod, str, str, Object], Awaitable[Prepared]]]:
        return {
            "emptyDir": self._empty_dir,
            "hostPath": self._host_path,
            "persistentVolumeClaim": self._claim,
            "ephemeral": self._claim,
            "configMap": self._projected,
            "downwardAPI": self._projected,
            "projected": self._projected,
            "secret": self._projected,
        }

    async def _empty_dir(self, pod: Pod, name: str, _: str, source: Object) -> Prepared:
        size = None
        if (medium := source.get("medium", "")) == "Memory":
            bounds = whole(source.get("sizeLimit", "0")), allocatable(self._context.node)["memory"]
            limited = all(
                dig(each, "resources.limits.memory") for each in pod["spec"]["containers"]
            )
            pod_limit = pod_amounts(pod["spec"], "limits")["memory"] if limited else 0
            size = min(filter(None, (*bounds, pod_limit)), default=0)
        elif medium:
            raise ConfigError(f"this node has no medium {medium}")
        return Prepared(self._storage.folder(uid_of(pod), name, _fs_group(pod), size))

    async def _host_path(self, _: Pod, name: str, type_: str, source: Object) -> Prepared:
        return Prepared(self._storage.host_path(source["path"], source.get("type", "")))

    async def _claim(self, pod: Pod, name: str, *_: object) -> Prepared:
        volume = next(each for each in pod["spec"]["volumes"] if each["name"] == name)
        return Prepared(*await claim_folder(self._context, pod, volume))

    async def _projected(self, pod: Pod, name: str, type_: str, source: Object) -> Prepared:
        context, projection = self._context, Projection.of(type_, source)
        objects = await context.sources.read(
            namespace_of(pod), projection.references(), self._on_change
        )
        tokens = {each["path"]: await self._token(pod, name, each) for each in projection.tokens()}
        around = Surroundings(pod, allocatable=allocatable(context.node), objects=objects)
        files = projection.files(around, tokens)
        path = self._storage.project(uid_of(pod), name, _fs_group(pod), files)
        return Prepared(path, read_only=True, follows_sources=True)

    async def _token(self, pod: Pod, volume: str, wanted: Object) -> str:
        key, now = (volume, wanted["path"]), times.now()
        if key not in self._tokens or now >= self._tokens[key].renew_at:
            request = protocol.create(SERVICE_ACCOUNTS, _request(pod, wanted), subresource="token")
            issued = (await self._context.client.send(request))["status"]
            life = times.parse_time(issued["expirationTimestamp"]) - now
            renew_at = now + min(life * RENEW_AFTER_SHARE, RENEW_AT_LEAST_EVERY)
            self._tokens[key] = _Token(issued["token"], renew_at)
        return self._tokens[key].text


def _fs_group(pod: Pod) -> int | None:
    return pod["spec"].get("securityContext", {}).get("fsGroup")


def _request(pod: Pod, wanted: Object) -> Json:
    account = pod["spec"].get("serviceAccountName") or "default"
    bound = {"apiVersion": "v1", "kind": "Pod", "name": name_of(pod), "uid": uid_of(pod)}
    return {
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenRequest",
        "metadata": {"namespace": namespace_of(pod), "name": account},
        "spec": {
            "audiences": [wanted["audience"]] if wanted.get("audience") else [],
            "expirationSeconds": wanted.get("expirationSeconds", 3600),
            "boundObjectRef": bound,
        },
    }
