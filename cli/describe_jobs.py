"""Descriptions of Jobs and CronJobs."""

from wherry.api import times
from wherry.api.objects import Object, dig
from wherry.api.selectors import Selector
from wherry.client.blocking import BlockingClient

from . import describe_text as text
from .describe_text import Lines
from .describe_workloads import pod_template

_UNSET = "<unset>"


def job(_: BlockingClient, thing: Object) -> Lines:
    spec, status = thing["spec"], thing.get("status", {})
    yield from text.names(thing)
    yield f"Selector:\t{Selector.of(spec.get('selector', {}))}"
    yield from text.labels_and_annotations(thing)
    yield from text.controller(thing)
    yield from text.fields(spec, {"Parallelism": "parallelism"})
    yield f"Completions:\t{spec.get('completions', _UNSET)}"
    titles = {"Completion Mode": "completionMode", "Suspend": "suspend"}
    titles |= {
        "Backoff Limit": "backoffLimit",
        "TTL Seconds After Finished": "ttlSecondsAfterFinished",
    }
    yield from text.fields(spec, titles)
    began, ended = status.get("startTime"), status.get("completionTime")
    yield from [f"Start Time:\t{text.date(began)}"] if began else ()
    yield from [f"Completed At:\t{text.date(ended)}"] if ended else ()
    if began and ended:
        yield f"Duration:\t{times.age(began, times.parse_time(ended))}"
    yield from _deadline(spec)
    ready = f" ({status['ready']} Ready)" if "ready" in status else ""
    active, succeeded, failed = (status.get(key, 0) for key in ("active", "succeeded", "failed"))
    yield f"Pods Statuses:\t{active} Active{ready} / {succeeded} Succeeded / {failed} Failed"
    if spec.get("completionMode") == "Indexed":
        yield f"Completed Indexes:\t{status.get('completedIndexes', '<none>')}"
    yield from pod_template(spec["template"])


def cron_job(_: BlockingClient, thing: Object) -> Lines:
    spec, of_job = thing["spec"], thing["spec"]["jobTemplate"]["spec"]
    yield from text.names(thing)
    yield from text.labels_and_annotations(thing)
    yield from text.fields(
        spec, {"Schedule": "schedule", "Concurrency Policy": "concurrencyPolicy"}
    )
    yield f"Suspend:\t{spec.get('suspend', _UNSET)}"
    yield f"Successful Job History Limit:\t{spec.get('successfulJobsHistoryLimit', _UNSET)}"
    yield f"Failed Job History Limit:\t{spec.get('failedJobsHistoryLimit', _UNSET)}"
    patience = spec.get("startingDeadlineSeconds")
    yield f"Starting Deadline Seconds:\t{_UNSET if patience is None else f'{patience}s'}"
    yield f"Selector:\t{Selector.of(of_job['selector']) if 'selector' in of_job else _UNSET}"
    yield f"Parallelism:\t{of_job.get('parallelism', _UNSET)}"
    yield f"Completions:\t{of_job.get('completions', _UNSET)}"
    yield from _deadline(of_job)
    yield from pod_template(of_job["template"])
    last = dig(thing, "status.lastScheduleTime")
    yield f"Last Schedule Time:\t{text.date(last) if last else _UNSET}"
    active = ", ".join(each.get("name", "") for each in dig(thing, "status.active", ()))
    yield f"Active Jobs:\t{active or '<none>'}"


def _deadline(job_spec: Object) -> Lines:
    if "activeDeadlineSeconds" in job_spec:
        yield f"Active Deadline Seconds:\t{job_spec['activeDeadlineSeconds']}s"
