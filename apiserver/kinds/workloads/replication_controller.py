"""ReplicationController: the ReplicaSet's forerunner, whose selector is a plain set of labels."""

from collections.abc import Iterator

from wherry.api.kinds import REPLICATION_CONTROLLERS
from wherry.api.objects import Json, dig, labels_of
from wherry.api.selectors import Selector
from wherry.api.types import ReplicationController

from ...field_errors import FieldError, required
from ...resource import AGE, NAME, Part, Resource, Scale
from ..checks import Faults, not_negative
from ..podspec.template import default_template, prepare_template, warn_of_template
from ..reading import number_column
from ..workload import TEMPLATE_COLUMNS, check_counts
from .shared import check_everlasting, labels_column, mismatch


def default(controller: Json) -> None:
    spec = controller["spec"]
    spec.setdefault("replicas", 1)
    if "template" in spec:
        default_template(spec["template"])
        if labels := labels_of(spec["template"]):
            spec.setdefault("selector", dict(labels))
            controller["metadata"].setdefault("labels", dict(labels))


def prepare(controller: Json, old: ReplicationController | None) -> None:
    if template := controller["spec"].get("template"):
        prepare_template(template)


def validate(
    controller: ReplicationController, old: ReplicationController | None
) -> Iterator[FieldError]:
    spec = controller["spec"]
    yield from not_negative(spec["replicas"], "spec.replicas")
    yield from not_negative(spec.get("minReadySeconds", 0), "spec.minReadySeconds")
    if not spec.get("selector"):
        yield required("spec.selector")
    if "template" not in spec:
        yield required("spec.template")
        return
    if not _selector(controller).matches(labels := labels_of(spec["template"])):
        yield mismatch(labels)
    if spec["template"] != dig(old, "spec.template"):
        yield from check_everlasting(spec["template"], "ReplicationController")


def validate_status(controller: ReplicationController, old: ReplicationController) -> Faults:
    parts = ("fullyLabeledReplicas", "readyReplicas", "availableReplicas")
    return check_counts(controller["status"], parts)


def _selector(controller: ReplicationController) -> Selector:
    return Selector.equal_to(controller["spec"].get("selector", {}))


REPLICATION_CONTROLLER = Resource[ReplicationController](
    REPLICATION_CONTROLLERS,
    short_names=["rc"],
    categories=["all"],
    subresources=[
        Scale(lambda controller: str(_selector(controller))),
        Part("status", ["status", "metadata"], validate_status),
    ],
    default=default,
    prepare=prepare,
    validate=validate,
    warn=warn_of_template,
    generation=lambda controller: controller["spec"],
    default_propagation="Orphan",
    columns=[
        NAME,
        number_column("Desired", "spec.replicas"),
        number_column("Current", "status.replicas"),
        number_column("Ready", "status.readyReplicas"),
        AGE,
        *TEMPLATE_COLUMNS,
        labels_column("Selector", "spec.selector", wide=True),
    ],
    fields={"status.replicas": lambda controller: str(dig(controller, "status.replicas", 0))},
)
