"""`make soak` tells a leak from growth that has a bound."""

import pytest
from soak.verdict import MIB, trends

SIZE, SERVER, ETCD = "etcd: size in use", "apiserver: apiserver memory", "etcd: etcd memory"
KUBELET, MOUNTS = "node-1: kubelet memory", "node-1: mounts"


def growing(series):
    """Half an hour of rounds, of 10 s each. `series` has functions of the round's number."""
    series = {"revision": lambda n: 160 * n, **series}
    samples = [{"seconds": 10 * n, **{k: f(n) for k, f in series.items()}} for n in range(1, 181)]
    return [each.name for each in trends(samples) if not each.is_flat]


def sawtooth(n):
    return (n if n < 60 else 30 + n % 30) * MIB // 2


@pytest.mark.parametrize(
    "series",
    [
        pytest.param({KUBELET: lambda n: min(30 + n, 60) * MIB}, id="a warm-up"),
        pytest.param({MOUNTS: lambda n: 50 if n == 170 else 38}, id="one odd sample"),
        pytest.param({SIZE: sawtooth}, id="compaction"),
    ],
)
def test_what_is_bounded_passes(series):
    assert growing(series) == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        pytest.param(KUBELET, lambda n: 40 * MIB + 50_000 * n, id="50 kB a round"),
        pytest.param(SERVER, lambda n: (80 + n / 4) * MIB, id="a history that never fills"),
        pytest.param(ETCD, lambda n: n * MIB, id="a log that is never cut"),
        pytest.param(SIZE, lambda n: n * MIB // 2, id="no compaction"),
        pytest.param(MOUNTS, lambda n: 38 + n // 40, id="a mount now and then"),
        pytest.param("node-1: containers", lambda n: n // 40, id="a container now and then"),
        pytest.param("node-1: proxy descriptors", lambda n: 24 + n // 4, id="descriptors"),
    ],
)
def test_a_leak_is_found(name, value):
    assert growing({name: value}) == [name]


def test_a_short_run_proves_nothing():
    assert trends([{"seconds": n, MOUNTS: 1} for n in range(600)]) == []
