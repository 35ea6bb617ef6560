"""Commands that mend, and where a change to a pod belongs: in the template that it came from."""

import shlex
from contextlib import suppress

from wherry.api import kinds
from wherry.api.objects import Json, Object, controller_of, encode, namespace_of
from wherry.api.types import Container, Pod

from .findings import Fix, Ref, ref
from .inquiry import Inquiry
from .view import Hidden

_MIDDLE: dict[str, kinds.Kind[Object]] = {"ReplicaSet": kinds.REPLICA_SETS, "Job": kinds.JOBS}
# Where each kind keeps a pod's spec, for the kinds that then replace their pods.
_TEMPLATES = {"CronJob": "spec.jobTemplate.spec.template.spec"} | dict.fromkeys(
    ["Deployment", "StatefulSet", "DaemonSet"], "spec.template.spec"
)


def command(namespace: str, *words: object, program: str = "wherry") -> str:
    return shlex.join([program, *map(str, words), *(["-n", namespace] if namespace else [])])


def on(target: Ref, verb: str, *flags: object) -> str:
    return command(target.namespace, *verb.split(), target, *flags)


def patch(target: Ref, change: object, style: str = "") -> str:
    flags = [f"--type={style}"] if style else []
    return on(target, "patch", *flags, "-p", encode(change).decode())


def nested(path: str, value: object) -> Json:
    first, _, rest = path.partition(".")
    return {first: nested(rest, value) if rest else value}


def workload_of(ask: Inquiry, thing: Object) -> Ref:
    """What the user wrote, as far as can be seen: a pod's Deployment rather than its ReplicaSet."""
    if not (owner := controller_of(thing)):
        return ref(thing)
    namespace = namespace_of(thing)
    if kind := _MIDDLE.get(owner["kind"]):
        with suppress(Hidden):
            middle = ask.get(kind, namespace, owner["name"])
            owner = (controller_of(middle) if middle else None) or owner
    return Ref(owner["kind"], namespace, owner["name"])


def change_spec(workload: Ref, text: str, change: Json | None = None) -> Fix:
    """`text` is an order with no full stop. `change` is a strategic patch of a pod's spec."""
    advice = text[0].lower() + text[1:]
    if workload.kind in ("Pod", "Job"):
        return Fix(f"Delete {workload} and create it anew, with this change: {advice}.")
    if change is None or workload.kind not in _TEMPLATES:
        return Fix(f"Edit {workload}: {advice}.")
    return Fix(f"{text}:", patch(workload, nested(_TEMPLATES[workload.kind], change)))


def of_container(pod: Pod, container: Container, **change: object) -> Json:
    field = "containers" if container in pod["spec"]["containers"] else "initContainers"
    return {field: [{"name": container["name"], **change}]}
