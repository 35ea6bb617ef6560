"""What a `messageExpression` says, in a schema's rule or in a policy."""

from typing import Any

from .errors import BudgetSpent, EvaluationError, TooCostly
from .meter import Meter
from .program import Program

MOST_CHARACTERS = 5 * 1024


def message_from(program: Program, values: dict[str, Any], meter: Meter) -> str:
    """Empty if it fails, or is not one line of fair length: then the plain message is used."""
    try:
        text = program.run(values, meter)
    except BudgetSpent:
        raise
    except (EvaluationError, TooCostly):
        return ""
    text = text.strip() if isinstance(text, str) else ""
    return "" if len(text) > MOST_CHARACTERS or "\n" in text else text
