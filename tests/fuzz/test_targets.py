"""A short, seeded round of what `run.py` does at length, which also keeps its targets working."""

import random

import pytest
from fuzz.mutation import mutated_bytes, mutated_tree
from fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_is_accepted_or_refused_and_crashes_nothing(name):
    target, source = TARGETS[name], random.Random(name)
    for _ in range(60):
        data = source.choice(target.seeds)
        for _ in range(3):
            data = mutated_tree(data, source) or mutated_bytes(data, source)
            target.run(data)
