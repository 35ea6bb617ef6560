"""The four hooks for a pod template: defaults, preparation, validation and warnings."""

from collections.abc import Iterator

from wherry.api.objects import Json, Object, annotations_of, dig, labels_of
from wherry.api.types import PodTemplateSpec

from ...field_errors import FieldError, not_allowed
from ..metadata import check_annotations, check_labels
from .defaults import default_spec
from .gates import drop_gated
from .spec import check_pod_annotations, check_spec
from .warnings import warn_of_name, warn_of_pod


def default_template(template: Json) -> None:
    default_spec(template["spec"])


def prepare_template(template: Json) -> None:
    drop_gated(template["spec"])


def check_template(template: PodTemplateSpec, at: str) -> Iterator[FieldError]:
    """Kubernetes leaves `metadata` out of these paths."""
    yield from check_labels(labels_of(template), f"{at}.labels")
    if annotations := annotations_of(template):
        yield from check_annotations(annotations, f"{at}.annotations")
        yield from check_pod_annotations(annotations, template["spec"], f"{at}.annotations")
    yield from check_spec(template["spec"], f"{at}.spec")
    if "ephemeralContainers" in template["spec"]:
        why = "ephemeral containers not allowed in pod template"
        yield not_allowed(f"{at}.spec.ephemeralContainers", why)


def warn_of_template(workload: Object, at: str = "spec.template") -> Iterator[str]:
    yield from warn_of_name(workload, "Pod names and hostnames")
    yield from warn_of_pod(dig(workload, at), f"{at}.")
