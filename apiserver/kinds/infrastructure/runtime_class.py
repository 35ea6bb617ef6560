"""RuntimeClass: what a runtime costs each pod, and where such pods can run.

Both are written into a pod as it is made, so the scheduler, quotas and the kubelet need not know
of classes at all.
"""

from collections.abc import Iterator, Mapping, Sequence

from wherry.api.errors import Forbidden, forbidden
from wherry.api.kinds import PODS, RUNTIME_CLASSES
from wherry.api.objects import Json, Key, Object, dig
from wherry.api.types import RuntimeClass
from wherry.rules.resources import amounts

from ...admission.step import Change, step
from ...field_errors import FieldError
from ...resource import AGE, NAME, Resource
from ..checks import all_of, fields, is_dns_label
from ..metadata import check_labels
from ..podspec.defaults import round_up
from ..podspec.placement import check_tolerations
from ..podspec.resources import check_overhead
from ..reading import text_column
from .lists import unchanged, unique
from .unused import unused_in

_OTHER_OVERHEAD = "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead"
_OWN_OVERHEAD = "pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead"

_check_scheduling = fields(
    nodeSelector=check_labels,
    tolerations=all_of(
        check_tolerations,
        unique(lambda each: tuple(map(each.get, ("key", "operator", "value", "effect")))),
    ),
)


def validate(new: RuntimeClass, old: RuntimeClass | None) -> Iterator[FieldError]:
    yield from is_dns_label(new["handler"], "handler")
    yield from check_overhead(dig(new, "overhead.podFixed", {}), "overhead")
    yield from _check_scheduling(new.get("scheduling", {}), "scheduling")
    yield from unchanged(new, old, "handler")


@step("CREATE", kinds=[PODS])
async def apply_runtime_class(change: Change) -> None:
    spec = change.new["spec"]
    if not (runtime := await _class_of(change)):
        return
    if overhead := dig(runtime, "overhead.podFixed"):
        round_up(spec.setdefault("overhead", dict(overhead)))
    for key, value in dig(runtime, "scheduling.nodeSelector", {}).items():
        if (own := spec.setdefault("nodeSelector", {}).setdefault(key, value)) != value:
            theirs = f"runtimeClass.scheduling.nodeSelector[{key}] = {value}"
            raise _refusal(change, f"conflict: {theirs}; pod.spec.nodeSelector[{key}] = {own}")
    if tolerations := dig(runtime, "scheduling.tolerations"):
        spec["tolerations"] = merged([*spec.get("tolerations", ()), *tolerations])


@step("CREATE", kinds=[PODS])
async def check_overhead_of_pod(change: Change) -> None:
    """Apart from the step above, since a webhook may change the pod between the two."""
    own: Mapping[str, str] = change.new["spec"].get("overhead", {})
    wanted = dig(await _class_of(change), "overhead.podFixed", {})
    if (own or wanted) and amounts(own) != amounts(wanted):
        raise _refusal(change, _OTHER_OVERHEAD if wanted else _OWN_OVERHEAD)


def merged(tolerations: Sequence[Object]) -> list[Json]:
    """Without those that another one covers. Of equal ones the first stays."""
    kept: list[Object] = []
    for index, each in enumerate(tolerations):
        later = (other for other in tolerations[index + 1 :] if other != each)
        if not any(_covers(other, each) for other in (*kept, *later)):
            kept.append(each)
    return [dict(each) for each in kept]


def _covers(wide: Object, narrow: Object) -> bool:
    any_value, seconds = wide.get("operator") == "Exists", wide.get("tolerationSeconds")
    same_value = narrow.get("operator") == "Equal" and narrow.get("value") == wide.get("value")
    return wide == narrow or (
        (wide.get("key") == narrow.get("key") or (any_value and "key" not in wide))
        and wide.get("effect") in (None, narrow.get("effect"))
        and (seconds is None or narrow.get("tolerationSeconds", seconds + 1) <= seconds)
        and (any_value or same_value)
    )


async def _class_of(change: Change) -> RuntimeClass | None:
    if not (name := change.new["spec"].get("runtimeClassName")):
        return None
    if found := await change.call.server.store.lookup(RUNTIME_CLASSES, Key("", name)):
        return found
    raise _refusal(change, f'pod rejected: RuntimeClass "{name}" not found')


def _refusal(change: Change, why: str) -> Forbidden:
    return forbidden(PODS, change.key.name, why)


RUNTIME_CLASS = Resource[RuntimeClass](
    RUNTIME_CLASSES,
    validate=validate,
    warn=unused_in,
    create_on_update=True,
    update_needs_version=True,
    columns=[NAME, text_column("Handler", "handler"), AGE],
)
