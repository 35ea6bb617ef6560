"""The three ways in which an expression fails."""


class CompileError(Exception):
    """It is malformed, or its types do not fit."""


class EvaluationError(Exception):
    """It has no value for this input. `||`, `&&` and their loops may still get by without one."""


class TooCostly(Exception):
    """It was stopped. Nothing inside the expression can catch this."""


class BudgetSpent(TooCostly):
    """Not just this expression must stop, but all that share its budget."""
