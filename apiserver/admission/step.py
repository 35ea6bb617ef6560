"""What an admission step is: a small function, and the writes that it wants to see."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from typing import Literal

from wherry.api.kinds import Kind
from wherry.api.objects import Json, Key, Object

from ..call import Call

Operation = Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]


@dataclass(slots=True)
class Change:
    """A step refuses it by raising an `ApiError`. Only a mutating step may change `new`."""

    call: Call
    operation: Operation
    kind: Kind[Object]  # Of the resource, also when `new` is a Binding or an Eviction.
    key: Key
    subresource: str
    new: Json  # Empty for a DELETE. For `scale` the whole object, for a CONNECT its options.
    old: Object  # Empty for a CREATE.
    options: Object = field(default_factory=dict)  # Of a DELETE, as the client gave them.
    is_name_generated: bool = False


Rule = Callable[[Change], Awaitable[None]]


@dataclass(frozen=True)
class Step:
    rule: Rule
    operations: Collection[Operation]
    kinds: Collection[Kind[Object]] | None  # None is every kind.
    subresources: Collection[str] | None  # "" is the object itself; None is all of them.

    def wants(self, operation: Operation, kind: Kind[Object], subresource: str) -> bool:
        return (
            operation in self.operations
            and (self.kinds is None or kind in self.kinds)
            and (self.subresources is None or subresource in self.subresources)
        )


def step(
    *operations: Operation,
    kinds: Collection[Kind[Object]] | None = None,
    subresources: Collection[str] | None = ("",),
) -> Callable[[Rule], Step]:
    """Declare a step: `@step("CREATE", kinds=[PODS])`."""
    return lambda rule: Step(rule, operations, kinds, subresources)
