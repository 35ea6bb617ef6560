"""Which faults a seed stands for. It names parts by their roles, since leaders change."""

import random
from dataclasses import dataclass

WAYS = ("kill", "pause", "partition")
LONGEST_CALM_SECONDS = 2

# Who suffers together, and for how long. Leases last 7 s, and a silent node's pods are evicted
# after 20 s: the times lie on both sides of that.
SCENES = [
    (["etcd leader"], (2, 6)),
    (["etcd leader", "etcd follower"], (3, 12)),  # No quorum.
    (["etcd follower", "apiserver"], (2, 6)),
    (["etcd leader", "apiserver"], (2, 6)),
    (["apiserver", "apiserver"], (2, 8)),
    (["gateway"], (4, 6)),
    (["controllers leader", "scheduler leader"], (5, 12)),
    (["node"], (4, 28)),
    (["node", "controllers leader"], (5, 14)),
    (["cloud", "node"], (3, 8)),
]


@dataclass(frozen=True)
class Blow:
    at: float  # Seconds from the start of its scene.
    until: float
    how: str
    role: str
    choice: int = 0  # Among those who have that role.


def schedule(seed, seconds):
    """Scenes, each a list of blows, for `seconds` at most. All come before any comes again."""
    chance, scenes, left = random.Random(seed), [], seconds
    while True:
        for roles, lengths in chance.sample(SCENES, len(SCENES)):
            calm = chance.uniform(0, LONGEST_CALM_SECONDS)
            if calm + min(lengths) > left:
                return scenes
            end = min(calm + chance.uniform(*lengths), left)
            scenes.append([_blow(chance, role, calm, end) for role in roles])
            left -= end


def _blow(chance, role, start, end):
    at, until = start + chance.uniform(0, 0.8), end - chance.uniform(0, 0.8)
    return Blow(at, until, chance.choice(WAYS), role, chance.randrange(6))
