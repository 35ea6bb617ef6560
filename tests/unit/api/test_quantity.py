import random
from fractions import Fraction

import pytest

from wherry.api.quantity import canonical, format_quantity, milli, parse_quantity, whole

CANONICAL = {"0.5": "500m", "1.5Gi": "1536Mi", "1.2Gi": "1288490188800m", "1024Mi": "1Gi"}
CANONICAL |= {"1000m": "1", "129e6": "129e6", "1E": "1E", "1e2": "100", "0.5Ki": "512", "-0": "0"}
CANONICAL |= {"1e-12": "1e-9", "0.0000000001": "1n", "16Ei": "9223372036854775807"}
CANONICAL |= {"1.125": "1.125", "+1": "+1", "1.25": "1250m", "0.125": "125m", "08Gi": "8Gi"}


@pytest.mark.parametrize(("text", "expected"), CANONICAL.items())
def test_canonical_forms_are_those_of_kubernetes(text, expected):
    assert canonical(text) == expected


@pytest.mark.parametrize("text", ["", "Gi", "16g", "1K", "1 Gi", "1.2.3", "1e", "1e999999999", "٣"])
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match="quantit"):
        parse_quantity(text)


def test_parts_of_a_unit_round_up():
    assert (whole("100m"), milli("1u"), whole("1Ki")) == (1, 1, 1024)


def test_writing_a_quantity_keeps_its_value():
    source = random.Random(1)
    for _ in range(1000):
        value = Fraction(source.randint(-(2**20), 2**20) * source.choice([1, 1000, 1024**2]))
        value /= source.choice([1, 1, 10, 1000, 10**9])
        text = format_quantity(value, source.choice(["binary", "decimal", "exponent"]))
        assert parse_quantity(text) == parse_quantity(canonical(text)) == value
