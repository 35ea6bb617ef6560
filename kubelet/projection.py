"""The files of ConfigMap, Secret, downward API and projected volumes. Pure.

The first three are each treated as a projected volume with one source.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from wherry.api.kinds import CONFIG_MAPS, SECRETS, Kind
from wherry.api.objects import Object, dig
from wherry.api.types import Pod
from wherry.rules.pods import all_containers

from .environment import ConfigError, Reference, Surroundings, field_value, resource_value
from .runtime import File

KINDS: dict[str, Kind[Object]] = {"configMap": CONFIG_MAPS, "secret": SECRETS}


@dataclass(frozen=True)
class Projection:
    sources: Sequence[Object]
    default_mode: int

    @staticmethod
    def of(type_: str, source: Object) -> "Projection":
        mode = source.get("defaultMode", 0o644)
        if type_ == "projected":
            return Projection(source.get("sources") or (), mode)
        name = {"name": source.get("secretName", "")} if type_ == "secret" else {}
        return Projection([{type_: {**source, **name}}], mode)

    def references(self) -> set[Reference]:
        return {
            (kind, source[type_]["name"])
            for source in self.sources
            for type_, kind in KINDS.items()
            if type_ in source
        }

    def tokens(self) -> list[Object]:
        return [
            each["serviceAccountToken"] for each in self.sources if "serviceAccountToken" in each
        ]

    def files(self, around: Surroundings, tokens: Mapping[str, str]) -> dict[str, File]:
        """By path. `tokens` has a token for the path of each entry of `tokens()`."""
        files = {
            safe_path(path): file
            for source in self.sources
            for type_, details in source.items()
            for path, file in self._files_of(type_, details, around, tokens)
        }
        if dig(around.pod, "spec.securityContext.fsGroup") is None:
            return files
        return {path: replace(file, mode=file.mode | 0o440) for path, file in files.items()}

    def _files_of(
        self, type_: str, source: Object, around: Surroundings, tokens: Mapping[str, str]
    ) -> Iterator[tuple[str, File]]:
        if type_ in KINDS:
            optional = source.get("optional", False)
            data = around.data(KINDS[type_], source["name"], optional)
            for item in source.get("items") or [{"key": key, "path": key} for key in data]:
                if item["key"] in data:
                    yield item["path"], File(data[item["key"]], self._mode(item))
                elif not optional:
                    what = "secret" if type_ == "secret" else "config"
                    raise ConfigError(f"references non-existent {what} key: {item['key']}")
        elif type_ == "downwardAPI":
            for item in source.get("items", ()):
                if "fieldRef" in item:
                    text = field_value(item["fieldRef"]["fieldPath"], around)
                else:
                    text = resource_value(item["resourceFieldRef"], "", around)
                yield item["path"], File(text.encode(), self._mode(item))
        elif type_ == "serviceAccountToken":
            user = _only_user(around.pod)
            private = (
                user is not None or dig(around.pod, "spec.securityContext.fsGroup") is not None
            )
            mode = 0o600 if private else self.default_mode
            yield source["path"], File(tokens[source["path"]].encode(), mode, user or 0)
        else:
            raise ConfigError(f"this node cannot project a source of type {type_}")

    def _mode(self, item: Object) -> int:
        return int(item.get("mode", self.default_mode)) & 0o777


def safe_path(path: str) -> str:
    """The API server checks this too, but a node's files must not depend on that."""
    steps = [step for step in path.split("/") if step not in ("", ".")]
    if (
        path.startswith("/")
        or not steps
        or ".." in steps
        or steps[0].startswith("..")
        or "\0" in path
    ):
        raise ConfigError(f"invalid path {path!r}: it must be relative, and stay inside the volume")
    return "/".join(steps)


def _only_user(pod: Pod) -> int | None:
    """The user that all containers run as, if the pod names one."""
    shared = dig(pod, "spec.securityContext.runAsUser")
    users = {dig(each, "securityContext.runAsUser", shared) for each in all_containers(pod["spec"])}
    return users.pop() if len(users) == 1 else None
