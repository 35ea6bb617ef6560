"""Kubernetes drops the fields of features that are off without a word. Wherry says that it does."""

from wherry.api.kinds import PODS
from wherry.api.objects import dig

from ..kinds.ignored import gated_in
from .step import Change, step
from .templates import TEMPLATE_PATHS


@step("CREATE", "UPDATE", kinds=[PODS, *TEMPLATE_PATHS])
async def warn_of_gated_fields(change: Change) -> None:
    if path := TEMPLATE_PATHS.get(change.kind):
        change.call.warnings += gated_in(dig(change.new, path, {}), f"{path}.")
    change.call.warnings += gated_in(change.new, kind=change.kind.name)
