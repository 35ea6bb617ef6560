"""The labels, taints and capacity that a node is made with, as its kubelet's flags. Pure.

They are checked here, since a Node that the API refuses would only fail to appear.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from wherry.api.names import label_value, qualified_name
from wherry.api.quantity import parse_quantity
from wherry.failure import Failure

EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


@dataclass(frozen=True)
class Traits:
    """Each may end in `@NODE`, and is then for that node alone."""

    labels: Sequence[str] = ()
    taints: Sequence[str] = ()
    capacity: Sequence[str] = ()

    def flags(self, nodes: Collection[str]) -> dict[str, list[str]]:
        """For each of these nodes that has any."""
        flags: dict[str, list[str]] = {}
        kinds = {"label": self.labels, "taint": self.taints, "capacity": self.capacity}
        for flag, text in [(kind, each) for kind in kinds for each in kinds[kind]]:
            trait, for_one, node = text.partition("@")
            if problem := next(_problems(flag, trait), None):
                raise Failure(f"--{flag} {text!r} is not valid: {problem}")
            if for_one and node not in nodes:
                raise Failure(f"--{flag} {text!r} names none of the nodes: {', '.join(nodes)}")
            for each in [node] if for_one else nodes:
                flags.setdefault(each, []).append(f"--{flag}={trait}")
        for node, its in flags.items():
            _check_taints_differ(node, its)
        return flags


def _problems(flag: str, trait: str) -> Iterator[str]:
    if flag == "taint":
        trait, _, effect = trait.partition(":")
        if effect not in EFFECTS:
            yield f"write KEY[=VALUE]:EFFECT, where EFFECT is one of {', '.join(EFFECTS)}"
    elif "=" not in trait:
        yield "write KEY=VALUE" if flag == "label" else "write RESOURCE=QUANTITY, such as cpu=2"
    key, _, value = trait.partition("=")
    yield from qualified_name(key)
    if flag != "capacity":
        yield from label_value(value)
        return
    try:
        amount = parse_quantity(value)
    except ValueError:
        yield f"{value!r} is not a quantity, such as 2, 500m or 4Gi"
    else:
        if amount < 0:
            yield "it must not be negative"
        if amount % 1 and (key == "pods" or "/" in key):
            yield "it must be a whole number"


def _check_taints_differ(node: str, flags: Sequence[str]) -> None:
    taints = [each.removeprefix("--taint=") for each in flags if each.startswith("--taint=")]
    pairs = {(each.split(":")[0].split("=")[0], each.split(":")[1]) for each in taints}
    if len(pairs) < len(taints):
        raise Failure(f"{node} would have two taints with one key and effect: {', '.join(taints)}")
