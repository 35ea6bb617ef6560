"""The two steps by which an apply changes values: prune what is no longer stated, merge what is.

Neither changes its arguments, and their results share parts with them.
"""

from collections import Counter
from typing import Any

from .field_sets import FieldSet, is_granular, is_member, item_step
from .model import Schema


def merged(schema: Schema, live: Any, wanted: Any) -> Any:
    """A null clears a single value, but says nothing about the parts of one that has parts."""
    if not live or not is_granular(schema, live):
        return wanted
    if wanted is None:
        return live
    if type(wanted) is not type(live):
        return wanted
    if type(live) is list:
        return _merged_list(schema, live, wanted)
    result = dict(live)
    for key, value in wanted.items():
        result[key] = merged(schema.child(key), live.get(key), value)
    return result


def pruned(schema: Schema, value: Any, former: FieldSet, kept: FieldSet) -> Any:
    """Less what the applier owned (`former`) and nobody owns now (`kept`).

    A struct in which nobody owns anything any more goes whole, with its defaults. An item goes
    when nobody owns the item itself, even if someone has set a field in it.
    """
    is_list = type(value) is list
    parts = []
    key: Any
    for key, part in enumerate(value) if is_list else value.items():
        step = item_step(schema, part) if is_list else "f:" + key
        had, has = former.get(step), kept.get(step)
        if had is not None and had != has:
            is_named = not is_list and key in schema.fields
            if has is None if is_named else is_member(had) and not is_member(has):
                continue
            child = schema.item if is_list else schema.child(key)
            if had and part and is_granular(child, part):
                part = pruned(child, part, had, has or {}) or None
        if part is not None or not is_list:
            parts.append((key, part))
    return [part for _, part in parts] if is_list else dict(parts)


def _merged_list(schema: Schema, live: list[Any], wanted: list[Any]) -> list[Any]:
    """Stated items take the stated order, and the others keep their places among them."""
    live_steps = [item_step(schema, item) for item in live]
    stated = {item_step(schema, item): item for item in wanted}
    counts = Counter(live_steps)
    held = {step: item for step, item in zip(live_steps, live, strict=True) if counts[step] == 1}
    shared = [step for step in reversed(stated) if step in counts]  # The next one is last.
    result, at = [], 0
    for step, item in stated.items():
        while at < len(live):
            if live_steps[at] not in stated:
                result.append(live[at])
            elif not shared or live_steps[at] == shared[-1]:
                break
            at += 1
        result.append(merged(schema.item, held.get(step), item))
        if step in counts:
            shared.pop()
            at += 1
    rest = zip(live_steps[at:], live[at:], strict=True)
    return result + [item for step, item in rest if step not in stated]
