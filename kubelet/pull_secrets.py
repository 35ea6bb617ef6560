"""Which of a pod's `imagePullSecrets` may be shown to an image's registry. Pure.

A password goes only to the host and port that its entry names, and only for images under its path.
"""

import base64
import json
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from wherry.api.objects import Object, dig

from .runtime import Login

DOCKER_HUB = "docker.io"
DOCKER_HUB_ALIASES = ("index.docker.io", "registry-1.docker.io")
KEYS = {
    "kubernetes.io/dockerconfigjson": ".dockerconfigjson",
    "kubernetes.io/dockercfg": ".dockercfg",
}


class Place(NamedTuple):
    host: str  # In an entry, each of its labels may be a pattern.
    port: str
    steps: tuple[str, ...]

    def covers(self, image: "Place") -> bool:
        patterns, labels = self.host.split("."), image.host.split(".")
        return (
            len(patterns) == len(labels)
            and all(map(fnmatchcase, labels, patterns))
            and self.port == image.port
            and self.steps == image.steps[: len(self.steps)]
        )


Entry = tuple[Place, Login]


def logins_for(reference: str, entries: list[Entry]) -> list[Login]:
    """In the order to try them: the most specific first, and equals as the pod lists them."""
    image = _place_of_image(reference)
    fitting = [entry for entry in entries if entry[0].covers(image)]
    fitting.sort(key=lambda entry: ("*" in entry[0].host, -len(entry[0].steps)))
    return list(dict.fromkeys(login for _, login in fitting))


def entries_of(secret: Object) -> list[Entry]:
    """Raises ValueError, which never quotes the Secret's content."""
    if not (key := KEYS.get(secret.get("type", ""))):
        raise ValueError(f"its type is not {' or '.join(KEYS)}")
    try:
        document = json.loads(base64.b64decode(dig(secret, "data", {})[key]))
        return list(_entries(document["auths"] if key == ".dockerconfigjson" else document))
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        raise ValueError(f"its {key} is not a list of registries and their logins") from None


def _entries(registries: Object) -> Iterator[Entry]:
    for address, entry in registries.items():
        user, password = entry.get("username", ""), entry.get("password", "")
        if entry.get("auth"):
            user, password = base64.b64decode(entry["auth"] + "==").decode().split(":", 1)
        host, *steps = address.removeprefix("https://").removeprefix("http://").split("/")
        if len(steps) > 1 and steps[0] in ("v1", "v2"):  # The registry's API, not a repository.
            del steps[0]
        yield _place(host, steps), Login(str(user), str(password))


def _place_of_image(reference: str) -> Place:
    *steps, last = reference.partition("@")[0].split("/")
    steps.append(last.partition(":")[0])
    has_host = len(steps) > 1 and ("." in steps[0] or ":" in steps[0] or steps[0] == "localhost")
    place = _place(steps[0], steps[1:]) if has_host else _place(DOCKER_HUB, steps)
    official = place.host == DOCKER_HUB and len(place.steps) == 1
    return place._replace(steps=("library", *place.steps)) if official else place


def _place(address: str, steps: list[str]) -> Place:
    host, _, port = address.lower().partition(":")
    host = DOCKER_HUB if host in DOCKER_HUB_ALIASES else host
    return Place(host, port, tuple(filter(None, steps)))
