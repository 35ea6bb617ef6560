"""A pod's defaults, warnings, row in a table and time to die."""

from datetime import UTC, datetime

import pytest
from support.kind_samples import BY_KIND, INFRASTRUCTURE, SAMPLES, edited, sample, stored

from wherry.api.facts import type_facts, type_name
from wherry.api.objects import dig
from wherry.apiserver.kinds.ignored import rows
from wherry.apiserver.kinds.pod import POD
from wherry.apiserver.kinds.podspec.defaults import pull_policy

WEB = "spec.containers[0]"
DIGEST = "@sha256:" + "0" * 64


@pytest.mark.parametrize(
    ("image", "policy"),
    [
        ("web", "Always"),
        ("web:latest", "Always"),
        ("registry:5000/web", "Always"),
        ("registry:5000/web:1", "IfNotPresent"),
        (f"web{DIGEST}", "IfNotPresent"),
        (f"web:latest{DIGEST}", "Always"),
        ("${IMAGE}", "IfNotPresent"),
    ],
)
def test_only_a_moving_tag_is_always_pulled(image, policy):
    assert pull_policy(image) == policy


def test_limits_become_requests_in_a_pod_but_not_in_a_template():
    limits = {"cpu": "1500u", "memory": "1Gi"}
    pod = stored(sample("pod", **{f"{WEB}.resources.limits": limits}))
    assert pod["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "2m", "memory": "1Gi"}
    assert pod["status"] == {"phase": "Pending", "qosClass": "Guaranteed"}
    deployment = stored(sample("deployment", **{f"spec.template.{WEB}.resources.limits": limits}))
    assert "requests" not in dig(deployment, "spec.template.spec.containers")[0]["resources"]


def test_a_new_pod_gets_its_own_labels_in_its_selectors_and_says_that_it_is_gated():
    pod = stored(SAMPLES["placed pod"])
    selector = pod["spec"]["topologySpreadConstraints"][0]["labelSelector"]
    assert selector["matchExpressions"] == [{"key": "release", "operator": "In", "values": ["r1"]}]
    assert pod["spec"]["resources"]["requests"] == {"cpu": "100m", "memory": "1Gi"}
    assert pod["status"]["conditions"][0]["reason"] == "SchedulingGated"


def test_gated_fields_are_dropped():
    gated = {
        "spec.hostnameOverride": "a",
        "spec.volumes": [{"name": "a", "image": {"reference": "a"}}],
        f"{WEB}.volumeMounts": [{"name": "a", "mountPath": "/a"}],
        f"{WEB}.lifecycle.stopSignal": "SIGINT",
        f"{WEB}.restartPolicy": "Never",
    }
    assert stored(sample("pod", **gated)) == stored(SAMPLES["pod"])


def warnings(name, changes):
    thing = stored(sample(name, **changes))
    return list(BY_KIND[thing["apiVersion"], thing["kind"]].warn(thing))


ORDINARY = [name for name in SAMPLES if "foreign" not in name and name not in INFRASTRUCTURE]


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_object_gets_no_warning(name):
    assert warnings(name, {}) == []


@pytest.mark.parametrize(
    ("name", "path", "value", "words"),
    [
        ("pod", "metadata.name", "a.b", "a DNS label is recommended"),
        ("pod", "spec.nodeSelector", {"beta.kubernetes.io/os": "linux"}, "deprecated since"),
        ("pod", f"{WEB}.env", [{"name": "A"}, {"name": "A"}], "hides previous definition"),
        ("pod", f"{WEB}.ports", [{"containerPort": 1}] * 2, "duplicate port definition"),
        ("pod", f"{WEB}.resources.requests", {"memory": "100m"}, "fractional byte value"),
        ("pod", "spec.hostUsers", False, "does not act on this field"),
        ("full pod", "spec.initContainers[1].securityContext.seLinuxOptions", {"user": "a"}, "SEL"),
        ("deployment", "spec.template.spec.runtimeClassName", "kata", "default runtime"),
        ("service", "spec.ipFamilyPolicy", "PreferDualStack", "IPv4 only"),
    ],
)
def test_a_warning_names_its_field(name, path, value, words):
    (warning,) = warnings(name, {path: value})
    assert warning.startswith(path)
    assert words in warning


def test_asking_for_what_happens_anyway_is_no_cause_for_a_warning():
    harmless = {"spec.hostUsers": True, "spec.securityContext.seLinuxOptions": {}}
    assert warnings("pod", harmless) == []


def test_every_ignored_field_exists():
    versions = {kind: api_version for api_version, kind in BY_KIND} | {"StatefulSet": "apps/v1"}
    for row in rows():
        type_ = type_name(versions[row.kind], row.kind)
        for step in row.path.split("."):
            fields = type_facts(type_.removeprefix("[]")).fields
            assert step.removesuffix("[]") in fields, row
            type_ = fields[step.removesuffix("[]")].type


def container(name, ready=False, restarts=0, **state):
    last = {"terminated": {"exitCode": 1, "finishedAt": "2020-01-01T00:00:00Z"}} if restarts else {}
    started = "running" in state
    return {"name": name, "ready": ready, "started": started, "restartCount": restarts} | {
        "state": state,
        "lastState": last,
    }


DONE = {"exitCode": 0, "reason": "Completed"}
PREPARED = [container("prepare", restarts=4, terminated=DONE), container("proxy", True, running={})]


@pytest.mark.parametrize(
    ("init", "main", "row"),
    [
        ([], [], ["0/2", "Pending", "0"]),
        ([container("prepare", running={})], [], ["0/2", "Init:0/2", "0"]),
        ([container("prepare", terminated={"exitCode": 3})], [], ["0/2", "Init:ExitCode:3", "0"]),
        (
            [container("prepare", restarts=2, waiting={"reason": "CrashLoopBackOff"})],
            [],
            ["0/2", "Init:CrashLoopBackOff", "2 (60s ago)"],
        ),
        (PREPARED, [container("web", True, 1, running={})], ["2/2", "Running", "1 (60s ago)"]),
        (
            PREPARED,
            [container("web", waiting={"reason": "ErrImagePull"})],
            ["1/2", "ErrImagePull", "0"],
        ),
        (PREPARED, [container("web", terminated=DONE)], ["1/2", "Completed", "0"]),
    ],
)
def test_the_table_tells_what_matters_most(init, main, row):
    phase = "Running" if main else "Pending"
    status = {"phase": phase, "initContainerStatuses": init, "containerStatuses": main}
    pod = stored(SAMPLES["full pod"]) | {"status": status}
    now = datetime(2020, 1, 1, 0, 1, tzinfo=UTC)
    assert [column.cell(pod, now) for column in POD.columns[1:4]] == row
    dying = edited(pod, {"metadata.deletionTimestamp": "2020-01-01T00:00:00Z"})
    assert POD.columns[2].cell(dying, now) == "Terminating"


@pytest.mark.parametrize(
    ("node", "phase", "asked", "granted"),
    [
        ("node-1", "Running", None, 30),
        ("node-1", "Running", 0, 0),
        ("node-1", "Running", -5, 1),
        ("node-1", "Succeeded", 10, 0),
        ("", "Pending", 10, 0),
    ],
)
def test_only_a_pod_that_may_be_running_is_given_time(node, phase, asked, granted):
    pod = edited(stored(SAMPLES["pod"]), {"spec.nodeName": node, "status.phase": phase})
    assert POD.grace(pod, asked) == granted
