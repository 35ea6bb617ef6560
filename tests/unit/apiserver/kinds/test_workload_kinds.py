"""The kinds of `kinds/workloads`: what they refuse, what they fill in, and that no hook raises."""

import random
from datetime import UTC, datetime

import pytest
from support import kind_samples
from support.kind_samples import edited, mutated, stored, written
from support.workloads import template, workload_spec

from wherry.api.objects import clone, dig, labels_of
from wherry.apiserver.kinds.workloads import RESOURCES
from wherry.rules.revisions import TEMPLATE_GENERATION

ROUNDS = 60
NOW = datetime(2030, 1, 1, tzinfo=UTC)
BY_NAME = {each.kind.name: each for each in RESOURCES}
SELECTING = {"selector": workload_spec(1)["selector"], "template": template()}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
JOB = {
    "template": template(restartPolicy="Never"),
    "completionMode": "Indexed",
    "completions": 3,
    "backoffLimitPerIndex": 1,
    "successPolicy": {"rules": [{"succeededIndexes": "0-1"}]},
    "podFailurePolicy": {
        "rules": [{"action": "Ignore", "onExitCodes": {"operator": "In", "values": [1]}}]
    },
}
BODIES = {
    "StatefulSet": {
        "spec": SELECTING
        | {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": CLAIM}]}
    },
    "DaemonSet": {"spec": SELECTING},
    "ReplicationController": {"spec": {"template": template()}},
    "Job": {"spec": JOB},
    "CronJob": {"spec": {"schedule": "* * * * *", "jobTemplate": {"spec": JOB}}},
    "ControllerRevision": {"data": {"a": 1}},
    "PodTemplate": {"template": template()},
}
POD = "spec.template.spec"
RULE = "spec.podFailurePolicy.rules[0]"
ROLLING = "spec.updateStrategy.rollingUpdate"


@pytest.fixture(autouse=True)
def _served(monkeypatch):
    monkeypatch.setitem(kind_samples._SCALARS, "Raw", [{}, {"a": 2}, [1], "text"])
    for each in RESOURCES:
        monkeypatch.setitem(kind_samples.BY_KIND, (each.kind.api_version, each.kind.name), each)


def sample(kind, changes=None):
    head = {"apiVersion": BY_NAME[kind].kind.api_version, "kind": kind}
    return edited(head | {"metadata": {"name": "x", "uid": "u"}} | BODIES[kind], changes or {})


def at_fault(*arguments):
    return sorted({fault.field for fault in written(*arguments)[1]})


@pytest.mark.parametrize(
    ("kind", "path", "value", "field"),
    [
        ("StatefulSet", "metadata.name", "a.b", None),
        ("StatefulSet", "spec.selector", {}, None),
        ("StatefulSet", "spec.selector.matchLabels.app", "other", "spec.template.metadata.labels"),
        ("StatefulSet", "spec.serviceName", "A_", None),
        ("StatefulSet", "spec.ordinals.start", -1, None),
        ("StatefulSet", f"{ROLLING}.partition", -1, None),
        ("StatefulSet", "spec.volumeClaimTemplates[0].spec.accessModes", [], None),
        ("StatefulSet", f"{POD}.restartPolicy", "Never", None),
        ("DaemonSet", f"{ROLLING}.maxSurge", 1, None),
        ("DaemonSet", f"{ROLLING}.maxUnavailable", 0, None),
        ("DaemonSet", f"{ROLLING}.maxUnavailable", "101%", None),
        ("DaemonSet", f"{POD}.activeDeadlineSeconds", 5, None),
        ("ReplicationController", "spec.template.metadata.labels", {}, "spec.selector"),
        ("Job", f"{POD}.restartPolicy", "OnFailure", None),
        ("Job", "spec.selector", {"matchLabels": {"app": "web"}}, None),
        ("Job", "spec.completions", None, "spec.successPolicy.rules[0].succeededIndexes"),
        ("Job", "spec.maxFailedIndexes", 4, None),
        ("Job", "spec.managedBy", "nobody", None),
        ("Job", "spec.podReplacementPolicy", "TerminatingOrFailed", None),
        ("Job", "spec.successPolicy.rules[0].succeededIndexes", "1,0", None),
        ("Job", "spec.successPolicy.rules[0].succeededCount", 3, None),
        ("Job", f"{RULE}.onExitCodes.values", [2, 1], None),
        ("Job", f"{RULE}.onExitCodes.containerName", "other", None),
        ("Job", "metadata.name", "x" * 62, None),
        ("CronJob", "metadata.name", "x" * 53, None),
        *(
            ("CronJob", "spec.schedule", text, None)
            for text in ("", "* * * * * *", "60 * * * *", "0 0 * * 7")
        ),
        *(
            ("CronJob", "spec.schedule", text, None)
            for text in ("0 0 L * *", "*/0 * * * *", "TZ=UTC @daily")
        ),
        *(
            ("CronJob", "spec.schedule", text, None)
            for text in ("@reboot", "@every 1d", f"@every {'9' * 400}h")
        ),
        *(
            ("CronJob", "spec.timeZone", text, None)
            for text in ("", "Local", "Europe", "../UTC", "zone.tab")
        ),
        ("CronJob", "spec.jobTemplate.spec.manualSelector", True, None),
        ("ControllerRevision", "data", [1], None),
        ("PodTemplate", "template.spec.containers", [], None),
    ],
)
def test_a_mistake_is_refused_with_its_field(kind, path, value, field):
    assert at_fault(sample(kind, {path: value})) == [field or path]


@pytest.mark.parametrize(
    ("kind", "changes", "fields"),
    [
        ("StatefulSet", {"spec.replicas": 5, "spec.ordinals.start": 2}, []),
        (
            "StatefulSet",
            {f"{POD}.containers[0].volumeMounts": [{"name": "data", "mountPath": "/d"}]},
            [],
        ),
        ("StatefulSet", {"spec.volumeClaimTemplates[0].metadata.name": "other"}, ["spec"]),
        ("DaemonSet", {"spec.selector.matchLabels.version": "1"}, ["spec.selector"]),
        ("ReplicationController", {"spec.selector.version": None}, []),
        ("Job", {"spec.completions": 5}, ["spec.completions"]),
        ("Job", {"spec.completions": 5, "spec.parallelism": 5}, []),
        ("Job", {f"{POD}.nodeSelector": {"a": "b"}}, ["spec.template"]),
        ("ControllerRevision", {"revision": 2, "data.a": 2}, ["data"]),
    ],
)
def test_updates(kind, changes, fields):
    old = stored(sample(kind))
    assert at_fault(edited(old, changes), old) == fields


def test_a_suspended_job_may_be_placed_until_it_first_starts():
    old = stored(sample("Job", {"spec.suspend": True}))
    placed = edited(old, {f"{POD}.nodeSelector": {"a": "b"}})
    assert at_fault(placed, old) == []
    assert at_fault(placed, old | {"status": {"startTime": "2030-01-01T00:00:00Z"}}) == [
        "spec.template"
    ]


@pytest.mark.parametrize(
    ("status", "fields"),
    [
        ({"completedIndexes": "0,1", "failedIndexes": "2"}, []),
        ({"completedIndexes": "0-3"}, ["status.completedIndexes"]),
        ({"completedIndexes": "1", "failedIndexes": "1"}, ["status.failedIndexes"]),
        ({"ready": 1}, ["status.ready"]),
        (
            {"conditions": [{"type": "Failed", "status": "True"}]},
            ["status.conditions", "status.startTime"],
        ),
    ],
)
def test_a_jobs_status_must_make_sense(status, fields):
    old = stored(sample("Job"))
    assert at_fault(old | {"status": status}, old, "status") == fields


def test_what_the_server_fills_in():
    job = stored(sample("Job"))
    assert job["spec"]["selector"] == {"matchLabels": {"batch.kubernetes.io/controller-uid": "u"}}
    assert labels_of(job) == labels_of(job["spec"]["template"])
    assert labels_of(job)["job-name"] == "x"
    assert (job["spec"]["backoffLimit"], job["spec"]["podReplacementPolicy"]) == (
        2**31 - 1,
        "Failed",
    )
    sts = stored(sample("StatefulSet", {f"{ROLLING}.maxUnavailable": 2}))
    assert dig(sts, ROLLING) == {"partition": 0}
    ds = stored(sample("DaemonSet"))
    changed = stored(edited(ds, {f"{POD}.hostPID": True, "metadata.annotations": None}), ds)
    assert changed["metadata"]["annotations"] == {TEMPLATE_GENERATION: "2"}


@pytest.mark.parametrize("kind", BODIES)
def test_whatever_has_the_schemas_types_is_accepted_or_refused(kind):
    dice, resource, old, verdicts = random.Random(kind), BY_NAME[kind], stored(sample(kind)), set()
    assert "metadata.name" in at_fault({key: old[key] for key in ("apiVersion", "kind")})
    for _ in range(ROUNDS):
        times = dice.choice([1, 3, 12])
        writes = [
            written(mutated(sample(kind), dice, times)),
            written(mutated(old, dice, times), old),
        ]
        if "status" in resource.subresource:
            written(mutated(old, dice, times, within=".status"), old, "status")
        for thing, faults in writes:
            verdicts.add(not faults)
            if not faults:
                assert all(isinstance(text, str) for text in resource.warn(thing))
                assert all(isinstance(c.cell(thing, NOW), str | int) for c in resource.columns)
                assert stored(clone(thing), thing) == thing
    assert verdicts == {True, False}
