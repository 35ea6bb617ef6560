"""The one exception that reaches a user as a sentence rather than as a traceback."""


class Failure(Exception):
    """Its message names what failed, the cause and the remedy."""
