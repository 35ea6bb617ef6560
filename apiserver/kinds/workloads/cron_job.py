"""CronJob: Jobs that are made on a schedule."""

from collections.abc import Iterator
from datetime import datetime

from wherry.api.kinds import CRON_JOBS
from wherry.api.objects import Json, Object, dig
from wherry.api.times import age
from wherry.api.types import CronJob
from wherry.rules.schedules import parse_schedule, parse_zone

from ...field_errors import FieldError, invalid, not_supported
from ...resource import AGE, NAME, Column, Part, Resource
from ..checks import Needed, fields, not_negative, one_of
from ..podspec.template import prepare_template, warn_of_template
from ..reading import NONE, text_column
from .job import default_job_spec
from .job_spec import check_job_spec
from .shared import container_columns

TEMPLATE = "spec.jobTemplate.spec.template"
LONGEST_NAME = 52  # A Job's name adds up to 11 characters, and must fit a label.


def default(cron_job: Json) -> None:
    spec = cron_job["spec"]
    spec.setdefault("concurrencyPolicy", "Allow")
    spec.setdefault("suspend", False)
    spec.setdefault("successfulJobsHistoryLimit", 3)
    spec.setdefault("failedJobsHistoryLimit", 1)
    default_job_spec(spec["jobTemplate"]["spec"])


def validate(cron_job: CronJob, old: CronJob | None) -> Iterator[FieldError]:
    yield from _check_spec(cron_job["spec"], "spec")
    if len(name := cron_job["metadata"].get("name", "")) > LONGEST_NAME:
        yield invalid("metadata.name", name, f"must be no more than {LONGEST_NAME} characters")


def _schedule(text: str, at: str) -> Iterator[FieldError]:
    if "TZ" in text:
        yield invalid(at, text, "cannot use TZ or CRON_TZ in schedule, use timeZone field instead")
        return
    try:
        parse_schedule(text)
    except ValueError as error:
        yield invalid(at, text, str(error)[:1000])


def _zone(name: str, at: str) -> Iterator[FieldError]:
    try:
        parse_zone(name)
    except ValueError as error:
        why = str(error)[:1000] if name else "timeZone must be nil or non-empty string"
        yield invalid(at, name, why)


def _job(spec: Object, at: str) -> Iterator[FieldError]:
    yield from check_job_spec(spec, at)
    if "selector" in spec:
        yield invalid(f"{at}.selector", spec["selector"], "`selector` will be auto-generated")
    if spec.get("manualSelector"):
        yield not_supported(f"{at}.manualSelector", True, ["nil", "false"])


_check_spec = fields(
    schedule=Needed(_schedule),
    startingDeadlineSeconds=not_negative,
    timeZone=_zone,
    concurrencyPolicy=one_of("Allow", "Forbid", "Replace"),
    jobTemplate=fields(spec=_job),
    successfulJobsHistoryLimit=not_negative,
    failedJobsHistoryLimit=not_negative,
)


def _last_schedule(cron_job: CronJob, now: datetime) -> str:
    last = dig(cron_job, "status.lastScheduleTime")
    return age(last, now) if last else NONE


CRON_JOB = Resource[CronJob](
    CRON_JOBS,
    short_names=["cj"],
    categories=["all"],
    subresources=[Part("status", ["status", "metadata"])],
    default=default,
    prepare=lambda cron_job, _: prepare_template(dig(cron_job, TEMPLATE)),
    validate=validate,
    warn=lambda cron_job: warn_of_template(cron_job, TEMPLATE),
    generation=lambda cron_job: cron_job["spec"],
    columns=[
        NAME,
        text_column("Schedule", "spec.schedule"),
        text_column("Timezone", "spec.timeZone", NONE),
        Column("Suspend", lambda cron_job, _: str(cron_job["spec"]["suspend"]), "boolean"),
        Column("Active", lambda cron_job, _: len(dig(cron_job, "status.active", ())), "integer"),
        Column("Last Schedule", _last_schedule),
        AGE,
        *container_columns(TEMPLATE),
        Column("Selector", lambda cron_job, _: NONE, wide=True),
    ],
)
