"""ReplicaSet: a number of pods made from one template."""

from wherry.api.kinds import REPLICA_SETS
from wherry.api.objects import Json
from wherry.api.types import ReplicaSet

from ..resource import AGE, NAME, Part, Resource, Scale
from .checks import Faults
from .podspec.template import default_template, prepare_template, warn_of_template
from .reading import number_column
from .workload import (
    SELECTOR_COLUMN,
    TEMPLATE_COLUMNS,
    check_counts,
    check_replicated,
    selector_text,
)


def default(replica_set: Json) -> None:
    replica_set["spec"].setdefault("replicas", 1)
    default_template(replica_set["spec"]["template"])
    replica_set["status"].pop("terminatingReplicas", None)  # Its feature gate is off in 1.34.


def prepare(replica_set: Json, old: ReplicaSet | None) -> None:
    prepare_template(replica_set["spec"]["template"])
    if old is None:
        replica_set["status"] = {"replicas": 0}


def validate(replica_set: ReplicaSet, old: ReplicaSet | None) -> Faults:
    # "deployment" is Kubernetes' own slip of the pen.
    return check_replicated(replica_set["spec"], old["spec"] if old else None, "deployment")


def validate_status(replica_set: ReplicaSet, old: ReplicaSet) -> Faults:
    parts = ("fullyLabeledReplicas", "readyReplicas", "availableReplicas")
    return check_counts(replica_set["status"], parts)


REPLICA_SET = Resource[ReplicaSet](
    REPLICA_SETS,
    short_names=["rs"],
    categories=["all"],
    subresources=[Scale(selector_text), Part("status", ["status", "metadata"], validate_status)],
    default=default,
    prepare=prepare,
    validate=validate,
    warn=warn_of_template,
    generation=lambda replica_set: replica_set["spec"],
    columns=[
        NAME,
        number_column("Desired", "spec.replicas"),
        number_column("Current", "status.replicas"),
        number_column("Ready", "status.readyReplicas"),
        AGE,
        *TEMPLATE_COLUMNS,
        SELECTOR_COLUMN,
    ],
    fields={"status.replicas": lambda replica_set: str(replica_set["status"].get("replicas", 0))},
)
