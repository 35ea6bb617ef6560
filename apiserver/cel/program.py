"""An expression that has been parsed and checked, and can be run any number of times."""

from dataclasses import dataclass
from typing import Any

from .checker import Checker, Names
from .errors import CompileError, EvaluationError
from .evaluator import Frame, Run, build
from .meter import EXPRESSION_LIMIT, Meter
from .syntax import Fault, Node, parse

MOST_FAULTS = 10  # Each repeats its line of the text.


@dataclass(frozen=True)
class Program:
    tree: Node
    used: set[str]  # The variables that it reads.
    _run: Run

    def run(self, values: dict[str, Any], meter: Meter) -> Any:
        """Raises EvaluationError or TooCostly."""
        outer_limit, meter.limit = meter.limit, meter.spent + EXPRESSION_LIMIT
        try:
            result = self._run(Frame(meter, values))
            meter.charge(0.1)
        except RecursionError:
            raise EvaluationError("values or variables are nested too deeply") from None
        finally:
            meter.limit = outer_limit
        return result


def compile_program(text: str, names: Names) -> Program:
    """Raises CompileError."""
    checker = Checker(names)
    try:
        checker.check(tree := parse(text), {})
        if not checker.faults:
            return Program(tree, checker.used, build(tree))
    except Fault as fault:
        checker.faults.append(fault)
    except RecursionError:
        raise CompileError("the expression is nested too deeply") from None
    faults = sorted(checker.faults, key=lambda fault: fault.at)[:MOST_FAULTS]
    raise CompileError("\n".join(fault.shown_in(text) for fault in faults))
