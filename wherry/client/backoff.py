"""How long to wait after repeated failures."""

import random
from dataclasses import dataclass


@dataclass(frozen=True)
class Backoff:
    first_seconds: float
    most_seconds: float
    jitter: float = 0  # The share that chance may take off, so that clients do not move in step.

    def delay(self, failures: int) -> float:
        """`first_seconds` after one failure, then twice as long after each further one."""
        full = min(self.first_seconds * 2.0 ** min(failures - 1, 64), self.most_seconds)
        return full * (1 - self.jitter * random.random()) if self.jitter else full
