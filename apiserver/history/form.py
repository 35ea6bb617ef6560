"""A Trace's form, which Kubernetes' table of facts cannot know. `Question` checks the spec."""

from collections.abc import Sequence

from wherry.api.objects import Json

from ..schema.model import ANY, Field, Schema, named_schema
from ..schema.ownership import Writer

_TYPES = {"apiVersion": "string", "kind": "string", "metadata": "meta.v1.ObjectMeta"}
_PARTS = {
    "spec": "The question: `subjects`, each with its `resource`, `namespace` and `name`.",
    "status": "The answer: the `steps`, each with its writer, time and changes.",
}


class TraceForm:
    has_webhook = False

    @property
    def schema(self) -> Schema:
        fields = {name: Field(named_schema(type_)) for name, type_ in _TYPES.items()}
        return Schema("object", fields | {name: Field(ANY) for name in _PARTS})

    def openapi(self) -> Json:
        free = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        return {
            "description": "Asks for the recent writes to some objects and their descendants.",
            "type": "object",
            "properties": {name: {**free, "description": text} for name, text in _PARTS.items()},
        }

    async def served(self, items: Sequence[bytes], recheck: bool = False) -> Sequence[bytes]:
        return items

    async def stored(self, thing: Json) -> Json:
        return thing

    async def settle_managers(self, old: Json, new: Json, writer: Writer, may_take: bool) -> None:
        pass
