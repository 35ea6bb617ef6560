"""Managed fields across versions that a webhook converts.

Each manager's fields are named in the version that it wrote. So to learn whose fields a write
changes, the object is compared, before and after, in each of those versions.
"""

from typing import TYPE_CHECKING

from wherry.api.objects import Json

from ..schema.apply import refuse_conflicts
from ..schema.field_sets import union
from ..schema.ownership import Writer, changes, entries_of, store, without

if TYPE_CHECKING:
    from .versions import Version


async def settle_managers(
    version: "Version", old: Json, new: Json, writer: Writer, may_take: bool
) -> None:
    """Take from the managers of other versions what this write changes, or raise their conflict."""
    family, entries = version.family, entries_of(new)
    if {**old, "metadata": None} == {**new, "metadata": None}:  # Alike in every version.
        return
    for name in sorted({entry["apiVersion"] for entry in entries} - {writer.api_version}):
        if other := family.versions.get(name):
            before, after = await family.converted([old, new], other)
            changed, removed = changes(other.schema, before, after)
            theirs = [entry for entry in entries if entry["apiVersion"] == name]
            if not may_take:
                refuse_conflicts(other.schema, before, changed, theirs, writer)
            entries = [entry for entry in entries if entry["apiVersion"] != name]
            entries += without(theirs, union(changed, removed))
    store(new, entries)
