"""The short cut for ordinary addresses agrees with the full rules."""

import random

import pytest

from wherry.apiserver.kinds.addresses import is_ordinary_ip, parse_ip

PARTS = [*map(str, (0, 1, 10, 99, 127, 169, 224, 249, 254, 255, 256, 1000)), "010", "", "٣", "1\n"]


@pytest.mark.parametrize("seed", range(5))
def test_an_ordinary_address_is_canonical_and_has_no_rule_of_its_own(seed):
    chance = random.Random(seed)
    texts = (".".join(chance.choices(PARTS, k=chance.choice([3, 4, 4, 5]))) for _ in range(5000))
    ordinary = list(filter(is_ordinary_ip, texts))
    assert ordinary
    for text in ordinary:
        address = parse_ip(text)
        assert (str(address), address.version) == (text, 4)
        assert not any([address.is_unspecified, address.is_loopback, address.is_link_local])
        assert not text.startswith("224.0.0.")
