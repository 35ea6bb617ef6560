"""Use and replicas over time, for each object since the dashboard began. Its memory is bounded."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping

from wherry.api.objects import Json, Object, key_of
from wherry.rules.resources import amounts

CLUSTER = "cluster"  # In the place of a uid.
MOST_POINTS = 240

Use = dict[str, Counter[str]]  # By uid: `cpu` in thousandths of a core, and `memory` in bytes.
Point = tuple[float, int | None]  # A value holds from its time until the next. None is a gap.


class Plots:
    def __init__(self) -> None:
        self._lines: dict[str, dict[str, deque[Point]]] = defaultdict(dict)

    def note(self, uid: str, now: float, values: Mapping[str, int | None]) -> None:
        for name, value in values.items():
            line = self._lines[uid].setdefault(name, deque(maxlen=MOST_POINTS))
            if not line or line[-1][1] != value:
                line.append((round(now, 2), value))

    def forget(self, uid: str) -> None:
        self._lines.pop(uid, None)

    def of(self, uid: str) -> Json:
        return {name: list(line) for name, line in self._lines.get(uid, {}).items()}


def use_of(cards: Mapping[str, Json], nodes: Iterable[Object], pods: Iterable[Object]) -> Use:
    """From the metrics API's objects. An owner uses what its pods do, the cluster what nodes do."""
    by_name = {(each["kind"], each["namespace"], each["name"]): each for each in cards.values()}
    use: Use = defaultdict(Counter)
    for each in nodes:
        if node := by_name.get(("Node", *key_of(each))):
            for uid in node["uid"], CLUSTER:
                use[uid].update(amounts(each["usage"]))
    for each in pods:
        lineage = list(_lineage(cards, by_name.get(("Pod", *key_of(each)))))
        for container in each["containers"]:
            amount = amounts(container["usage"])
            for uid in lineage:
                use[uid].update(amount)
    return dict(use)


def _lineage(cards: Mapping[str, Json], card: Json | None) -> Iterator[str]:
    seen = set()
    while card and card["uid"] not in seen:
        seen.add(card["uid"])
        yield card["uid"]
        card = card["owner"] and cards.get(card["owner"]["uid"])
