"""What stops an expression that does too much: its cost in Kubernetes' units, and a clock.

The units decide as they do upstream. The clock is there because they take longer in Python, and
because no table of costs foresees everything. It counts this thread's time on the processor, so a
busy machine does not change a verdict.
"""

from time import thread_time

from .errors import BudgetSpent, TooCostly

EXPRESSION_LIMIT = 1_000_000
REQUEST_BUDGET = 10_000_000  # For all rules on one object, or for one binding of a policy.
CONDITIONS_BUDGET = 2_500_000
MOST_SECONDS = 1.0
_UNITS_BETWEEN_LOOKS = 200

OUT_OF_BUDGET = (
    "validation failed due to running out of cost budget, no further validation rules will be run"
)
OUT_OF_TIME = (
    f"validation failed due to running for more than {MOST_SECONDS:g}s, "
    "no further validation rules will be run"
)
OVER_LIMIT = "operation cancelled: actual cost limit exceeded"


class Meter:
    def __init__(self, budget: int = REQUEST_BUDGET) -> None:
        self.spent = 0.0
        self.limit = float(EXPRESSION_LIMIT)  # What `spent` may reach in the running expression.
        self._budget = budget
        self._next_look = 0.0
        self._deadline = thread_time() + MOST_SECONDS

    def charge(self, units: float) -> None:
        """Call it before the work, so that what is too large is never built."""
        self.spent += units
        if self.spent > self._next_look:
            self.look()

    def look(self) -> None:
        if self.spent > self.limit:
            raise TooCostly(OVER_LIMIT)
        if self.spent > self._budget:
            raise BudgetSpent(OUT_OF_BUDGET)
        if thread_time() > self._deadline:
            raise BudgetSpent(OUT_OF_TIME)
        self._next_look = min(self.spent + _UNITS_BETWEEN_LOOKS, self.limit)

    def excuse(self, seconds: float) -> None:
        """Time that went into something else, such as compiling."""
        self._deadline += seconds
