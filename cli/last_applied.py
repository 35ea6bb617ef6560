"""The annotation in which an object remembers the manifest that was last applied to it."""

from wherry.api.objects import Json, Object, annotations_of, decode, name_of
from wherry.failure import Failure

from .json_text import json_text

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def remembering(thing: Json) -> Json:
    """The manifest, with a copy of itself in the annotation."""

    def annotated(annotations: Object) -> Json:
        return {**thing, "metadata": {**thing["metadata"], "annotations": annotations}}

    own = {key: value for key, value in annotations_of(thing).items() if key != LAST_APPLIED}
    return annotated({**own, LAST_APPLIED: json_text(annotated(own)) + "\n"})


def remembered(live: Object) -> Json:
    try:
        return dict(decode(annotations_of(live).get(LAST_APPLIED) or "{}"))
    except (TypeError, ValueError) as error:
        raise Failure(
            f'the annotation {LAST_APPLIED} of "{name_of(live)}" is not a JSON object. '
            "Remove it with 'wherry annotate', and apply again."
        ) from error
