from datetime import datetime

import pytest
from support.workloads import at, stored, template

from wherry.api.objects import name_of
from wherry.api.times import format_time
from wherry.controllers.workloads.cron_jobs.plan import beyond_history, new_job, plan, status
from wherry.rules.schedules import parse_schedule, parse_zone


def a_cron_job(last=None, **spec):
    spec = {"schedule": "* * * * *", "jobTemplate": {"spec": {"template": template()}}, **spec}
    known = {} if last is None else {"lastScheduleTime": format_time(at(last))}
    return stored("CronJob", "tick", "batch/v1") | {"spec": spec, "status": known}


def a_run(seconds, end=None):
    job = new_job(a_cron_job(), at(seconds))
    job["metadata"]["uid"] = f"uid-{seconds}"
    conditions = [{"type": end, "status": "True"}] if end else []
    times = {"startTime": format_time(at(seconds)), "completionTime": format_time(at(seconds + 1))}
    return job | {"status": {"conditions": conditions, **times}}


@pytest.mark.parametrize(
    ("schedule", "zone", "after", "expected"),
    [
        ("@daily", None, "2030-01-01T00:00Z", "2030-01-02T00:00Z"),
        ("5/20 * ? * *", None, "2030-01-01T00:26Z", "2030-01-01T00:45Z"),
        ("0 0 13 * fri", None, "2030-01-01T00:00Z", "2030-01-04T00:00Z"),  # Either day will do.
        ("0 0 */2 * 5", None, "2030-01-03T00:00Z", "2030-01-04T00:00Z"),  # Not so in Debian's cron.
        ("0 0 * * 1/2", None, "2030-01-05T00:00Z", "2030-01-07T00:00Z"),  # There is no day 7.
        ("0 0 29 FEB *", None, "2030-01-01T00:00Z", "2032-02-29T00:00Z"),
        ("0 9 * * *", "Asia/Kolkata", "2030-01-01T00:00Z", "2030-01-01T03:30Z"),
        ("30 2 * * *", "Europe/Paris", "2030-03-30T12:00Z", "2030-04-01T00:30Z"),  # Skipped.
        ("30 2 * * *", "Europe/Paris", "2030-10-27T00:30Z", "2030-10-27T01:30Z"),  # Repeated.
        ("@every 1h30m", None, "2030-01-01T00:07Z", "2030-01-01T01:37Z"),
    ],
)
def test_schedules(schedule, zone, after, expected):
    parsed = parse_schedule(schedule, parse_zone(zone))
    after, expected = map(datetime.fromisoformat, (after, expected))
    assert parsed.next_after(after) == parsed.latest(after, expected) == expected
    assert parsed.latest(after, expected - (at(0.5) - at(0))) is None


@pytest.mark.parametrize(
    ("cron", "jobs", "now", "run", "trouble", "wake"),
    [
        pytest.param(a_cron_job(), [], 59, None, None, 60, id="not yet"),
        pytest.param(a_cron_job(), [], 60, 60, None, 120, id="on time"),
        pytest.param(a_cron_job(60), [], 61, None, None, 120, id="once"),
        pytest.param(a_cron_job(), [a_run(60)], 61, None, None, 120, id="once across a crash"),
        pytest.param(
            a_cron_job(), [], 6e7 + 5, 6e7, None, 6e7 + 60, id="a million missed make one"
        ),
        pytest.param(a_cron_job(startingDeadlineSeconds=10), [], 70, 60, None, 120, id="late"),
        pytest.param(
            a_cron_job(startingDeadlineSeconds=10), [], 71, None, "MissSchedule", 120, id="too late"
        ),
        pytest.param(a_cron_job(suspend=True), [], 60, None, None, None, id="suspended"),
        pytest.param(a_cron_job(), [a_run(60)], 120, 120, None, 180, id="overlaps"),
        pytest.param(
            a_cron_job(concurrencyPolicy="Forbid"),
            [a_run(60)],
            120,
            None,
            "JobAlreadyActive",
            180,
            id="forbidden",
        ),
        pytest.param(
            a_cron_job(concurrencyPolicy="Forbid"),
            [a_run(60, "Failed")],
            150,
            120,
            None,
            180,
            id="made up for",
        ),
        pytest.param(
            a_cron_job(schedule="0 0 31 2 *"), [], 60, None, "InvalidSchedule", None, id="never"
        ),
        pytest.param(
            a_cron_job(timeZone="Mars/Olympus"), [], 60, None, "UnknownTimeZone", None, id="nowhere"
        ),
    ],
)
def test_when_a_job_is_made(cron, jobs, now, run, trouble, wake):
    todo = plan(cron, jobs, at(now))
    assert (todo.create and name_of(todo.create)) == (run and name_of(a_run(run)))
    assert (todo.trouble and todo.trouble.reason, todo.wake_at) == (trouble, wake and at(wake))


def test_replace_removes_only_the_runs_that_it_started_and_that_are_not_over():
    by_hand = stored("Job", "manual")
    jobs = [a_run(60, "Complete"), a_run(120), by_hand]
    assert plan(a_cron_job(concurrencyPolicy="Replace"), jobs, at(180)).supersede == [jobs[1]]


def test_status_and_history():
    jobs = [
        a_run(60 * n, end)
        for n, end in enumerate(["Complete", "Failed", "Complete", "Failed", None])
    ]
    cron = a_cron_job(successfulJobsHistoryLimit=1, failedJobsHistoryLimit=0)
    assert beyond_history(cron, jobs) == [jobs[0], jobs[1], jobs[3]]
    new = status(cron, jobs)
    assert [each["uid"] for each in new["active"]] == ["uid-240"]
    assert (new["lastScheduleTime"], new["lastSuccessfulTime"]) == (
        format_time(at(240)),
        format_time(at(121)),
    )
    assert status(cron | {"status": new}, []) == new | {"active": []}
