"""Whatever has the schema's types, every hook gives an answer for, and none raises."""

import random
from datetime import UTC, datetime

import pytest
from support.kind_samples import BY_KIND, SAMPLES, mutated, stored, written

from wherry.api.objects import clone
from wherry.apiserver.admission.service_accounts import equip
from wherry.apiserver.kinds.ignored import gated_in
from wherry.apiserver.resource import Part, Scale
from wherry.apiserver.schema.conform import conform
from wherry.apiserver.schema.model import builtin_schema

ROUNDS = 25
NOW = datetime(2030, 1, 1, tzinfo=UTC)


def read_every_way(resource, thing):
    assert all(isinstance(text, str) for text in (*resource.warn(thing), *gated_in(thing)))
    assert all(isinstance(c.cell(thing, NOW), str | int) for c in resource.columns)
    assert all(isinstance(read(thing), str) for read in resource.fields.values())
    assert all(claim.value for claim in resource.claims(thing))
    assert resource.grace is None or resource.grace(thing, None) >= 0
    assert all(s.selector(thing) for s in resource.subresources if isinstance(s, Scale))


@pytest.mark.parametrize("name", SAMPLES)
def test_creates_and_updates_are_accepted_or_refused(name):
    dice, sample = random.Random(name), SAMPLES[name]
    resource, old = BY_KIND[sample["apiVersion"], sample["kind"]], stored(sample)
    parts = [each for each in resource.subresources if isinstance(each, Part)]
    verdicts = set()
    for _ in range(ROUNDS):
        times = dice.choice([1, 3, 12])
        writes = [
            written(mutated(sample, dice, times), admit=admit),
            written(mutated(old, dice, times), old),
            *(written(of_part(old, part, dice, times), old, part.name) for part in parts),
        ]
        for thing, faults in writes:
            verdicts.add(not faults)
            if not faults:
                read_every_way(resource, thing)
    assert verdicts == {True, False}


def admit(thing):
    if thing["kind"] == "Pod":
        equip(thing["spec"], {})


def of_part(old, part, dice, times):
    outer, _, inner = part.paths[0].partition(".")
    changed = mutated(old, dice, times, within=f".{outer}")
    if inner and inner in changed[outer]:
        return old | {outer: old[outer] | {inner: changed[outer][inner]}}
    return old if inner else changed


@pytest.mark.parametrize("kind", BY_KIND)
def test_an_empty_object_is_refused(kind):
    _, faults = written({"apiVersion": kind[0], "kind": kind[1]})
    assert "metadata.name" in [fault.field for fault in faults]


@pytest.mark.parametrize("name", SAMPLES)
def test_writing_back_what_was_read_changes_nothing(name):
    """Else a controller that writes what it has read would never come to rest."""
    dice = random.Random(name)
    schema = builtin_schema(SAMPLES[name]["apiVersion"], SAMPLES[name]["kind"])
    for times in [0, *[2] * ROUNDS]:
        old, faults = written(mutated(SAMPLES[name], dice, times))
        if not faults:
            again = stored(clone(old), old)
            assert again == old
            assert conform(schema, again, []).get("spec") == again.get("spec")
