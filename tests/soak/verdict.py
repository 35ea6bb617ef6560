"""Tells growth that has a bound from a leak. It does no I/O.

After the warm-up, the samples fall into an earlier and a later half, and their medians are
compared: a sawtooth moves neither, and nor does one odd sample. Only etcd's size may follow the
pace of the work, since it holds the revisions of the last five to ten minutes.
"""

from dataclasses import dataclass
from statistics import median

MIB = 1 << 20
WARM_UP_SECONDS = 660  # etcd is first compacted after ten minutes.
COMPACTED_AFTER_SECONDS = 600
LEAST_SAMPLES = 6
NOT_JUDGED = ("seconds", "history", "revision")


@dataclass(frozen=True)
class Trend:
    name: str
    earlier: float
    later: float
    allowed: float

    @property
    def is_flat(self):
        return self.later - self.earlier <= self.allowed


def trends(samples):
    """Empty if there are too few samples to tell."""
    warm = [each for each in samples if each["seconds"] >= WARM_UP_SECONDS]
    if len(warm) < LEAST_SAMPLES:
        return []
    halves = warm[: len(warm) // 2], warm[len(warm) // 2 :]

    def most_revisions(until):
        """That etcd has had to hold at once."""
        so_far = [each for each in samples if each["seconds"] <= until]
        return max(_revisions_before(each, samples) for each in so_far)

    held = [most_revisions(half[-1]["seconds"]) for half in halves]
    found = []
    for name in sorted({name for each in warm for name in each} - {*NOT_JUDGED}):
        what = name.partition(": ")[2]
        values = [[each[name] for each in half if name in each] or [0] for half in halves]
        if what.startswith("size"):  # Its teeth are half of its height, so go by their tips.
            earlier = max(
                x.get(name, 0) for x in samples if x["seconds"] <= halves[0][-1]["seconds"]
            )
            later, allowed = max(values[1]), earlier * (1.15 * held[1] / held[0] - 1)
        else:
            earlier, later = map(median, values)
            allowed = _noise(what, earlier)
        found.append(Trend(name, earlier, later, allowed))
    return found


def _revisions_before(sample, samples):
    then = sample["seconds"] - COMPACTED_AFTER_SECONDS
    return sample["revision"] - max(
        (x["revision"] for x in samples if x["seconds"] <= then), default=0
    )


def _noise(what, level):
    program, _, measure = what.rpartition(" ")
    if measure == "memory":  # Go lets its heap swing more than Python does.
        return MIB + level * (0.15 if program in ("etcd", "dockerd", "containerd") else 0.02)
    if measure in ("descriptors", "threads"):  # Pools keep some that are idle.
        return 4 + level * 0.05
    return 1 if what in ("processes", "objects", "watches") else 0
