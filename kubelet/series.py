"""From a pod's last scrapes to the values of its custom metrics. Pure.

A counter is offered as a rate, under the names that prometheus-adapter's default rules and its
walkthrough give it: `http_requests_total` is `http_requests` and `http_requests_per_second`.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from wherry.api.selectors import Selector

from .exposition import Exposition, labels_in

LARGEST = 9e15  # In thousandths, as autoscalers count, more would not fit in 64 bits.


class Scrape(NamedTuple):
    at: float
    values: Mapping[str, Mapping[str, float]]


class Source(NamedTuple):
    name: str
    as_rate: bool


def offers(exposition: Exposition) -> dict[str, Source]:
    """By the name to ask for. A gauge keeps its name, even if a counter's rate would take it."""
    plain: dict[str, Source] = {}
    rates: dict[str, Source] = {}
    for name in exposition.values:
        stem = name.removesuffix("_total")
        type_ = exposition.types.get(name) or (stem != name and "counter")
        if type_ == "counter":
            aliases = [stem, f"{stem}_per_second", name.removesuffix("_seconds_total")]
            rates |= {each: Source(name, True) for each in aliases if not each.endswith("_total")}
            continue
        plain[name] = Source(name, False)
        family, _, part = name.rpartition("_")
        if part in ("count", "sum") and exposition.types.get(family) in ("histogram", "summary"):
            rates[f"{name}_per_second"] = Source(name, True)
    return rates | plain


def totals(
    scrapes: Sequence[Scrape], source: Source, selector: Selector, by: str
) -> dict[str, float]:
    """The sum of the chosen series for each value of the label `by`. NaN counts as no value."""
    found = _rates(scrapes, source.name) if source.as_rate else _latest(scrapes, source.name)
    sums: dict[str, float] = defaultdict(float)
    for text, value in found:
        labels = labels_in(text) if selector.requirements or (by and by in text) else {}
        if abs(value) <= LARGEST and selector.matches(labels):
            sums[labels.get(by, "")] += value
    return dict(sums)


def _latest(scrapes: Sequence[Scrape], name: str) -> Iterator[tuple[str, float]]:
    yield from scrapes[-1].values.get(name, {}).items()


def _rates(scrapes: Sequence[Scrape], name: str) -> Iterator[tuple[str, float]]:
    """A counter that has fallen, or is new, has counted up from 0 since the scrape before."""
    if (seconds := scrapes[-1].at - scrapes[0].at) > 0:
        for labels, _ in _latest(scrapes, name):
            counts = [each.values.get(name, {}).get(labels, 0) for each in scrapes]
            steps = (new if new < old else new - old for old, new in pairwise(counts))
            yield labels, sum(steps) / seconds
