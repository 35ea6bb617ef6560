"""ControllerRevision: a numbered snapshot that never changes, of which histories are made."""

from collections.abc import Iterator
from datetime import datetime

from wherry.api.kinds import CONTROLLER_REVISIONS
from wherry.api.objects import controller_of
from wherry.api.types import ControllerRevision

from ...field_errors import FieldError, required
from ...resource import AGE, NAME, Column, Resource
from ..checks import immutable, not_negative
from ..reading import NONE, number_column


def validate(revision: ControllerRevision, old: ControllerRevision | None) -> Iterator[FieldError]:
    if old is not None:
        yield from immutable(revision.get("data"), old.get("data"), "data")
    elif revision.get("data") is None:
        yield required("data", "data is mandatory")
    elif not isinstance(revision["data"], dict):
        yield required("data", "data must be a valid JSON object")
    yield from not_negative(revision["revision"], "revision")


def _controller(revision: ControllerRevision, now: datetime) -> str:
    if (owner := controller_of(revision)) is None:
        return NONE
    group = owner["apiVersion"].rpartition("/")[0]
    return f"{owner['kind'].lower()}{'.' if group else ''}{group}/{owner['name']}"


CONTROLLER_REVISION = Resource[ControllerRevision](
    CONTROLLER_REVISIONS,
    validate=validate,
    columns=[NAME, Column("Controller", _controller), number_column("Revision", "revision"), AGE],
)
