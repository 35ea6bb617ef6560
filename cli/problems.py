"""Errors as kubectl words them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from wherry.api.errors import ApiError, Invalid, Unauthorized, Unreachable
from wherry.failure import Failure

from .terminal import complain


def wording(error: Exception, doing: str = "") -> str:
    """`doing` is such as `creating "web.yaml"`."""
    if not isinstance(error, ApiError):
        return f"error: {error}"
    if isinstance(error, Unreachable):
        return (
            f"Unable to connect to the server: {error.message}\n"
            "If the cluster is stopped, 'wherry start' brings it back."
        )
    if isinstance(error, Unauthorized):
        return f"error: You must be logged in to the server ({error.message})"
    if isinstance(error, Invalid):
        return _invalid(error)
    context = f"error when {doing}: " if doing else ""
    return f"Error from server ({error.reason}): {context}{error.message}"


def _invalid(error: Invalid) -> str:
    kind, name = error.details.get("kind", ""), error.details.get("name", "")
    subject = f'The {kind} "{name}" is invalid' if kind or name else "The request is invalid"
    causes = dict.fromkeys(f"{c.get('field', '')}: {c.get('message', '')}" for c in error.causes)
    if len(causes) > 1:
        return f"{subject}: " + "".join(f"\n* {cause}" for cause in causes)
    return f"{subject}: {next(iter(causes), error.message)}"


class Problems:
    """Lets a verb go on to its other objects when one fails, and fail when the block ends."""

    def __init__(self) -> None:
        self._texts: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        for text in self._texts:
            complain(text)
        if self._texts and error is None:
            raise SystemExit(1)

    def __bool__(self) -> bool:
        return bool(self._texts)

    def add(self, text: str) -> None:
        self._texts.append(text)

    @contextmanager
    def noted(self, doing: str = "") -> Iterator[None]:
        try:
            yield
        except (Unreachable, Unauthorized):
            raise  # The other objects would fare no better.
        except (ApiError, Failure) as error:
            self.add(wording(error, doing))
