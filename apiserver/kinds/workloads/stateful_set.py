"""StatefulSet: numbered pods that keep their names and their claims."""

from collections.abc import Iterator
from datetime import datetime
from typing import cast

from wherry.api.kinds import STATEFUL_SETS
from wherry.api.names import dns_label
from wherry.api.objects import Json, Object, dig
from wherry.api.types import PodTemplateSpec, StatefulSet

from ...field_errors import FieldError, invalid, not_allowed, required
from ...resource import AGE, NAME, Column, Part, Resource, Scale
from ..checks import each, fields, is_dns_label, not_negative, one_of
from ..podspec.claim_template import check_claim_spec
from ..podspec.template import default_template, prepare_template, warn_of_template
from ..workload import TEMPLATE_COLUMNS, check_counts, selector_text
from .shared import check_collisions, check_everlasting, check_selection

RETENTION = "persistentVolumeClaimRetentionPolicy"
MUTABLE = (
    *("replicas", "ordinals", "template", "updateStrategy", "revisionHistoryLimit"),
    *(RETENTION, "minReadySeconds"),
)


def default(stateful_set: Json) -> None:
    spec = stateful_set["spec"]
    spec.setdefault("replicas", 1)
    spec.setdefault("revisionHistoryLimit", 10)
    spec.setdefault("podManagementPolicy", "OrderedReady")
    strategy = spec["updateStrategy"]
    if "type" not in strategy:
        strategy["type"] = "RollingUpdate"
        strategy.setdefault("rollingUpdate", {})
    if strategy["type"] == "RollingUpdate" and "rollingUpdate" in strategy:
        strategy["rollingUpdate"].setdefault("partition", 0)
    spec[RETENTION] = {"whenDeleted": "Retain", "whenScaled": "Retain"} | spec.get(RETENTION, {})
    default_template(spec["template"])
    for claim in spec.get("volumeClaimTemplates", ()):
        claim.update(apiVersion="v1", kind="PersistentVolumeClaim")
        claim["spec"].setdefault("volumeMode", "Filesystem")
        claim["status"].setdefault("phase", "Pending")


def prepare(stateful_set: Json, old: StatefulSet | None) -> None:
    prepare_template(stateful_set["spec"]["template"])
    dig(stateful_set, "spec.updateStrategy.rollingUpdate", {}).pop("maxUnavailable", None)


def validate(stateful_set: StatefulSet, old: StatefulSet | None) -> Iterator[FieldError]:
    spec = stateful_set["spec"]
    yield from _check_fields(spec, "spec")
    if spec.get("serviceName"):
        yield from is_dns_label(spec["serviceName"], "spec.serviceName")
    if spec.get("selector") is None:
        yield required("spec.selector")
    yield from check_selection(spec, "statefulset")
    if spec["template"] != dig(old, "spec.template"):
        yield from check_everlasting(_as_its_pods_will_be(spec), "StatefulSet")
    if old is not None and _fixed(spec) != _fixed(old["spec"]):
        listed = ", ".join(f"'{field}'" for field in MUTABLE[:-1]) + f" and '{MUTABLE[-1]}'"
        why = f"updates to statefulset spec for fields other than {listed} are forbidden"
        yield not_allowed("spec", why)


def _as_its_pods_will_be(spec: Object) -> PodTemplateSpec:
    """With a volume for each claim template, and without the names that the controller sets."""
    pod = {k: v for k, v in spec["template"]["spec"].items() if k not in ("hostname", "subdomain")}
    names = dict.fromkeys(dig(c, "metadata.name", "") for c in spec.get("volumeClaimTemplates", ()))
    if names:
        claimed = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in names]
        pod["volumes"] = claimed + [v for v in pod.get("volumes", ()) if v["name"] not in names]
    return cast(PodTemplateSpec, {**spec["template"], "spec": pod})


def _fixed(spec: Object) -> Json:
    return {field: value for field, value in spec.items() if field not in MUTABLE}


def _management(policy: str, at: str) -> Iterator[FieldError]:
    if policy not in ("OrderedReady", "Parallel"):
        yield invalid(at, policy, "must be 'OrderedReady' or 'Parallel'")


def _strategy(strategy: Object, at: str) -> Iterator[FieldError]:
    if strategy["type"] == "RollingUpdate":
        yield from fields(rollingUpdate=fields(partition=not_negative))(strategy, at)
    elif strategy["type"] != "OnDelete":
        yield invalid(at, strategy, "must be 'RollingUpdate' or 'OnDelete'")
    elif "rollingUpdate" in strategy:
        why = "only allowed for updateStrategy 'RollingUpdate'"
        yield invalid(f"{at}.rollingUpdate", strategy["rollingUpdate"], why)


_is_retention = one_of("Retain", "Delete")
_check_fields = fields(
    podManagementPolicy=_management,
    updateStrategy=_strategy,
    persistentVolumeClaimRetentionPolicy=fields(
        whenDeleted=_is_retention, whenScaled=_is_retention
    ),
    volumeClaimTemplates=each(fields(spec=check_claim_spec)),
    replicas=not_negative,
    minReadySeconds=not_negative,
    ordinals=fields(start=not_negative),
)


def validate_status(stateful_set: StatefulSet, old: StatefulSet) -> Iterator[FieldError]:
    parts = ("readyReplicas", "currentReplicas", "updatedReplicas", "availableReplicas")
    yield from check_counts(stateful_set["status"], parts)
    yield from check_collisions(stateful_set["status"], old["status"])


def warn(stateful_set: StatefulSet) -> Iterator[str]:
    yield from warn_of_template(stateful_set)
    if stateful_set["spec"]["revisionHistoryLimit"] < 0:
        advice = "a negative value retains all historical revisions; a value >= 0 is recommended"
        yield f"spec.revisionHistoryLimit: {advice}"


def _ready(stateful_set: StatefulSet, now: datetime) -> str:
    return f"{dig(stateful_set, 'status.readyReplicas', 0)}/{stateful_set['spec']['replicas']}"


STATEFUL_SET = Resource[StatefulSet](
    STATEFUL_SETS,
    short_names=["sts"],
    categories=["all"],
    subresources=[Scale(selector_text), Part("status", ["status", "metadata"], validate_status)],
    name_rule=dns_label,
    default=default,
    prepare=prepare,
    validate=validate,
    warn=warn,
    generation=lambda stateful_set: stateful_set["spec"],
    columns=[NAME, Column("Ready", _ready), AGE, *TEMPLATE_COLUMNS],
)
