"""`wherry set image`: change the images of a pod, or of a workload's template."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from wherry.api.objects import Json, Object, dig, editable
from wherry.failure import Failure

from .command import group, verb
from .connection import Connection
from .problems import Problems
from .targets import Selection, Target, existing
from .writing import Writing

_POD_SPECS = ("spec.jobTemplate.spec.template.spec", "spec.template.spec", "template.spec", "spec")


def _set(connection: Connection) -> None:
    """Change one aspect of objects.

    Examples:
      wherry set image deployment/web web=wherry/hello:2
    """


app = group("set", _set)


@verb(app, "image")
def image(connection: Connection, selection: Selection, writing: Writing) -> None:
    """Change containers' images. After the objects comes CONTAINER=IMAGE; * is every container.

    Examples:
      wherry set image deployment/web web=wherry/hello:2
      wherry set image daemonsets,statefulsets --all '*=wherry/hello:2'
    """
    words, images = _split(selection.words or [])
    with Problems() as problems:
        for target in existing(connection, replace(selection, words=words), problems):
            with problems.noted():
                result: Object
                result, change = with_images(target, images)
                if not change:
                    continue
                if writing.sends:
                    options = writing.options("kubectl-set")
                    client = connection.client
                    result = client.patch(target.kind, target.key, change, "strategic", **options)
                writing.report(target, result, "image updated")


def with_images(target: Target, images: Mapping[str, str]) -> tuple[Json, Json]:
    """The object as it shall be, and the patch that makes it so, which is empty if it is."""
    result = editable(target.thing)
    path = next((each for each in _POD_SPECS if dig(result, f"{each}.containers")), None)
    if path is None:
        raise Failure(f"{target} is not a pod and does not have a pod template")
    change: Json = {}
    unused = set(images)
    for field in ("initContainers", "containers"):
        for container in dig(result, f"{path}.{field}", ()):
            name = container["name"]
            unused -= {name, "*"}
            if (wanted := images.get(name, images.get("*"))) not in (None, container.get("image")):
                container["image"] = wanted
                change.setdefault(field, []).append({"name": name, "image": wanted})
    if unused:
        raise Failure(f'unable to find container named "{min(unused)}"')
    for step in reversed(path.split(".")) if change else ():
        change = {step: change}
    return result, change


def _split(words: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    objects: list[str] = []
    images = {}
    for word in words:
        container, equals, wanted = word.partition("=")
        if equals and container and wanted:
            images[container] = wanted
        elif equals:
            raise Failure(f"invalid image format: {word}")
        elif images:
            raise Failure(f"all resources must be specified before image changes: {word}")
        else:
            objects.append(word)
    if not images:
        raise Failure("at least one image update is required")
    return objects, images
