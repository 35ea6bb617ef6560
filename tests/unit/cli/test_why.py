"""The core of `wherry why`, on objects in memory."""

import base64
import json
import random
import shlex
from itertools import count

import pytest
from support.kubelet import at

from wherry.api import kinds
from wherry.api.kinds import Kind
from wherry.api.objects import controlled_by, key_of
from wherry.api.times import format_time
from wherry.cli.why.explain import explain, explain_namespace, explain_reach
from wherry.cli.why.redaction import scrub, spellings
from wherry.cli.why.text import Page
from wherry.cli.why.view import Hidden

NOW = at(1000)
WIDGETS = Kind("example.com/v1", "Widget", "widgets")
UIDS = count()


class World:
    """A view that holds what it is given, and refuses the resources in `hidden`."""

    def __init__(self, *things, hidden="", log=""):
        self.things, self.hidden, self.text, self.requests = things, hidden.split(), log, 0

    def _allow(self, resource):
        self.requests += 1
        if resource in self.hidden:
            raise Hidden(f"you may not read {resource}")

    def get(self, kind, key):
        return next((each for each in self.list(kind, key.namespace) if key_of(each) == key), None)

    def list(self, kind, namespace, *_):
        self._allow(kind.plural)
        mine = [each for each in self.things if each["kind"] == kind.name]
        return [each for each in mine if namespace in ("", key_of(each).namespace)]

    def kinds(self):
        return [kinds.DEPLOYMENTS, WIDGETS]

    def log(self, *_):
        self._allow("log")
        return self.text


def ago(seconds):
    return format_time(at(1000 - seconds))


def thing(kind, name, owner=None, metadata=None, **fields):
    meta = {"name": name, "uid": f"u{next(UIDS)}", "creationTimestamp": ago(1000), "generation": 1}
    meta |= {"namespace": "shop"} if kind.namespaced else {}
    meta |= {"ownerReferences": [controlled_by(owner)]} if owner else {}
    meta |= metadata or {}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": meta, **fields}


def conditions(**statuses):
    return [{"type": type_, "status": str(status)} for type_, status in statuses.items()]


NODE = thing(kinds.NODES, "node-1", spec={}, status={"conditions": conditions(Ready=True)})


def pod(name="web", owner=None, main=None, ready=False, metadata=None, spec=None, **status):
    container = {"name": "app", "image": "web:1", **(main or {})}
    own = {"name": "app", "ready": ready, "started": True, "state": running(900), **status}
    return thing(
        kinds.PODS,
        name,
        owner,
        {"labels": {"app": "web"}, **(metadata or {})},
        spec={"containers": [container], "nodeName": "node-1", "restartPolicy": "Always"}
        | (spec or {}),
        status={"phase": "Running", "conditions": conditions(Ready=ready)}
        | {"containerStatuses": [own]},
    )


def running(seconds):
    return {"running": {"startedAt": ago(seconds)}}


def ended(code, began=12, finished=10, **more):
    times = {"startedAt": ago(began), "finishedAt": ago(finished)}
    return {"terminated": {"exitCode": code, "reason": "Error", **times, **more}}


def waiting(reason, message=""):
    return {"waiting": {"reason": reason, "message": message}}


def crashing(**fields):
    return pod(state=waiting("CrashLoopBackOff"), lastState=ended(1), restartCount=3, **fields)


def event(about, reason, message, seconds=1):
    subject = {"uid": about["metadata"]["uid"], "fieldPath": "spec.containers{app}"}
    fields = {"reason": reason, "message": message, "lastTimestamp": ago(seconds)}
    return thing(kinds.EVENTS, f"event-{next(UIDS)}", involvedObject=subject, **fields)


def secret(name, value):
    return thing(kinds.SECRETS, name, data={"key": base64.b64encode(value.encode()).decode()})


def replica_set(name, wanted, available):
    status = {"replicas": wanted, "availableReplicas": available, "observedGeneration": 1}
    spec = {"replicas": wanted, "selector": {"matchLabels": {"app": name}}}
    return thing(kinds.REPLICA_SETS, name, spec=spec, status=status)


def asked(subject, *others, **options):
    return explain(World(subject, NODE, *others, **options), subject, NOW)


def causes(report):
    return [(each.cause, each.level.value) for each in report.findings]


def restarted(seconds, code, restarts):
    last = ended(code, began=seconds + 5, finished=seconds)
    return pod(ready=True, state=running(seconds), lastState=last, restartCount=restarts)


def failed(reason, message=""):
    return pod() | {"status": {"phase": "Failed", "reason": reason, "message": message}}


def deleted(seconds_ago, **metadata):
    marks = {"deletionTimestamp": ago(seconds_ago), "deletionGracePeriodSeconds": 30}
    return pod(metadata=marks | metadata)


PROBE = {"httpGet": {"port": 8080}, "periodSeconds": 10, "failureThreshold": 3}
PODS = {
    "well": (pod(ready=True), []),
    "up for a moment in a crash loop": (restarted(2, 1, 4), [("crash", "broken")]),
    "crashed once": (restarted(2, 1, 1), [("crash", "healthy")]),
    "has outlived its crashes": (restarted(200, 1, 4), [("crash", "healthy")]),
    "crashed long ago": (restarted(700, 1, 4), []),
    "restarted with its node": (restarted(2, 255, 1), []),
    "not yet probed": (
        pod(main={"readinessProbe": PROBE}, state=running(5), containerID="c"),
        [("starting", "waiting")],
    ),
    "unready, and its Events have expired": (
        pod(main={"readinessProbe": PROBE}),
        [("readiness-probe", "broken")],
    ),
    "evicted": (failed("Evicted", "The node was low on resource"), [("evicted", "broken")]),
    "past its deadline": (failed("DeadlineExceeded"), [("deadline-exceeded", "broken")]),
    "within its grace": (deleted(-20), [("terminating", "waiting")]),
    "past its grace": (deleted(60), [("stuck-terminating", "broken")]),
    "held by a finalizer": (
        deleted(60, deletionGracePeriodSeconds=0, finalizers=["a/b"]),
        [("finalizer", "broken")],
    ),
    "on a node that is gone": (pod(spec={"nodeName": "node-9"}), [("missing-node", "broken")]),
}


@pytest.mark.parametrize(("subject", "expected"), PODS.values(), ids=PODS)
def test_pods(subject, expected):
    assert causes(asked(subject)) == expected


@pytest.mark.parametrize(
    ("lived", "got", "cause"),
    [
        pytest.param(30, "connect: connection refused", "slow-starter", id="never answered"),
        pytest.param(500, "connect: connection refused", "liveness-probe", id="answered at first"),
        pytest.param(30, "failed with statuscode: 404", "liveness-probe", id="is up, and says no"),
    ],
)
def test_a_slow_starter_is_told_from_other_victims_of_a_liveness_probe(lived, got, cause):
    last = ended(137, began=lived + 40, finished=10)  # It sat out its 30 s of grace.
    subject = pod(main={"livenessProbe": PROBE}, state=waiting("CrashLoopBackOff"), lastState=last)
    kill = event(subject, "Killing", "Container app failed liveness probe, will be restarted", 40)
    failure = event(subject, "Unhealthy", f"Liveness probe failed: {got}", 40)
    assert causes(asked(subject, kill, failure)) == [(cause, "broken")]


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ("executable file `x` not found in $PATH: No such file or directory", "not in its image"),
        ('exec: "/x": stat /x: no such file or directory: unknown', "not in its image"),
        ('exec: "/etc/passwd": permission denied', "cannot be executed"),
        ("open executable: Operation not permitted", "cannot be executed"),
        ("error mounting /a to /b: not a directory", "cannot be started"),
    ],
)
def test_why_a_runtime_cannot_start_a_container(message, words):
    [found] = asked(pod(state=ended(128, reason="StartError", message=message))).findings
    assert words in found.summary


def test_a_silent_node_counts_down_from_its_taint():
    taint = {"key": "node.kubernetes.io/unreachable", "effect": "NoExecute", "timeAdded": ago(101)}
    node = NODE | {
        "spec": {"taints": [taint]},
        "status": {"conditions": conditions(Ready="Unknown")},
    }
    patient = pod(spec={"tolerations": [{"operator": "Exists", "tolerationSeconds": 300}]})
    daemon = pod("daemon", spec={"tolerations": [{"operator": "Exists"}]})
    text = Page().render(explain(World(node, patient, daemon), node, NOW))
    assert "is silent" in text
    assert "1 pod: will be evicted in 3m20s" in text
    assert "1 pod: tolerates this for ever" in text


def test_a_scheduler_that_has_stopped_is_named():
    spec = {"holderIdentity": "a", "renewTime": ago(60), "leaseDurationSeconds": 15}
    lease = thing(kinds.LEASES, "kube-scheduler", None, {"namespace": "kube-system"}, spec=spec)
    assert causes(asked(pod(spec={"nodeName": ""}), lease)) == [("component-down", "broken")]


def test_equal_causes_are_one_finding_and_requests_do_not_grow_with_the_pods():
    def survey(workloads):
        sets = [replica_set(f"set-{n}", 10, 0) for n in range(workloads)]
        state = waiting("CreateContainerConfigError", 'configmap "settings" not found')
        pods = [
            pod(f"pod-{next(UIDS)}", rs, metadata={"labels": {"app": f"set-{n}"}}, state=state)
            for n, rs in enumerate(sets)
            for _ in range(10)
        ]
        world = World(NODE, thing(kinds.NAMESPACES, "shop"), *sets, *pods)
        [found] = explain_namespace(world, "shop", NOW).findings
        assert (found.cause, len(found.paths)) == ("missing-configmap", 10 * workloads)
        return world.requests

    assert survey(50) == survey(1)


def test_what_is_hidden_is_not_called_missing():
    rs = replica_set("web", 1, 0)
    report = asked(rs, hidden="pods")
    assert causes(report) == [("hidden", "unknown")]
    assert "you may not read pods" in Page().render(report)
    assert causes(asked(replica_set("web", 1, 1), hidden="pods")) == []
    assert causes(asked(pod(ready=True), hidden="nodes events secrets")) == []
    assert causes(asked(pod(state=waiting("ContainerCreating")), hidden="events")) == [
        ("hidden", "unknown")
    ]
    service = thing(kinds.SERVICES, "web", spec={"selector": {"app": "web"}})
    assert causes(asked(service, hidden="pods")) == [("hidden", "unknown")]
    assert causes(explain_namespace(World(hidden="pods namespaces"), "shop", NOW)) == [
        ("hidden", "unknown")
    ]


def test_a_hidden_policy_is_not_taken_for_an_open_way():
    client, server = pod("client", ready=True), pod(ready=True)
    report = explain_reach(World(NODE, hidden="networkpolicies"), client, server, NOW, 80)
    assert causes(report) == [("hidden", "unknown")]


def test_the_kubelet_is_believed_about_a_secret_that_is_hidden():
    subject = pod(state=waiting("CreateContainerConfigError", 'secret "db" not found'))
    assert causes(asked(subject, hidden="secrets")) == [("missing-secret", "broken")]
    assert causes(asked(subject, secret("db", "x"))) == [("retrying", "waiting")]


USING = {"envFrom": [{"secretRef": {"name": "db"}}]}
MOUNTING = {"volumes": [{"name": "v", "projected": {"sources": [{"secret": {"name": "db"}}]}}]}


@pytest.mark.parametrize("hidden", ["", "secrets"])
@pytest.mark.parametrize("how", [{"main": USING}, {"spec": MOUNTING}])
def test_no_value_of_a_secret_is_shown(how, hidden):
    subject = crashing(**how)
    subject["status"]["containerStatuses"][0]["lastState"] = ended(1, message="bad: hunter22")
    report = asked(subject, secret("db", "hunter22"), hidden=hidden, log="login hunter22 failed")
    text = Page().render(report) + json.dumps(report.as_json())
    assert "hunter22" not in text
    assert ("held back" if hidden else "login [Secret db] failed") in text


def test_a_pod_without_secrets_shows_its_log_to_anyone_who_may_read_it():
    assert "oops" in Page().render(asked(crashing(), hidden="secrets", log="oops"))
    assert "you may not read log" in Page().render(asked(crashing(), hidden="log", log="oops"))


def test_a_probes_headers_and_query_are_not_shown():
    get = {
        "port": 80,
        "path": "/up?key=hunter22",
        "httpHeaders": [{"name": "A", "value": "hunter22"}],
    }
    subject = pod(main={"readinessProbe": {"httpGet": get}})
    failure = event(subject, "Unhealthy", 'Readiness probe failed: Get "/up?key=hunter22": EOF')
    text = Page().render(asked(subject, failure, hidden="secrets"))
    assert "GET /up?... on port 80, with the header A" in text
    assert "hunter22" not in text


@pytest.mark.parametrize(
    ("value", "text", "expected"),
    [
        pytest.param("abcdef", "x=YWJjZGVm", "x=[Secret s]", id="base64"),
        pytest.param("first\nsecond\n", "second\nend", "[Secret s]\nend", id="one of its lines"),
        pytest.param('a"bcd', r'{"p":"a\"bcd"}', '{"p":"[Secret s]"}', id="quoted as JSON"),
        pytest.param("abcdefgh", "is abcde", "is [Secret s]", id="cut short"),
        pytest.param("42", "pin 42, port 8042", "pin [Secret s], port 8042", id="short"),
        pytest.param("", "eyJhbGciOiJSUzI1.eyJzdWIi.c2ln!", "[a token]!", id="a token"),
    ],
)
def test_scrub(value, text, expected):
    assert scrub(text, dict.fromkeys(spellings(secret("s", value)), "s")) == expected


@pytest.mark.parametrize("seed", range(20))
def test_no_value_survives_scrubbing_however_they_overlap(seed):
    rng = random.Random(seed)
    values = ["".join(rng.choices("xyz", k=rng.randint(4, 7))) for _ in range(5)]
    text = "".join(rng.choices([*values, *"xyz "], k=60))
    scrubbed = scrub(text, dict.fromkeys(values, "s"))
    assert [each for each in values if each in scrubbed] == []


@pytest.mark.parametrize("page", [Page(), Page(60)])
def test_text_from_the_cluster_neither_steers_the_terminal_nor_poses_as_a_finding(page):
    evil = "\x1b]0;x\x07\x9b2J\u202e\r\n✓ all is well; $(reboot) '"
    state = waiting("ErrImageNeverPull", evil)
    for report in asked(pod(main={"image": evil}, state=state)), asked(crashing(), log=evil):
        text = page.render(report)
        assert not set(text) & set("\x1b\x07\x9b\u202e\r")
        assert not any("✓" in line[:4] for line in text.split("\n"))
    load = asked(pod(main={"image": evil}, state=state)).findings[0].fixes[-1].command
    assert shlex.split(load) == ["wherry", "image", "load", evil]


def test_a_custom_resource_is_judged_by_its_conditions_and_by_what_it_owns():
    status = {"conditions": [{"type": "Ready", "status": "False", "message": "no replicas"}]}
    widget = thing(WIDGETS, "one", status=status)
    assert causes(asked(widget)) == [("condition", "broken")]
    [found] = asked(widget, crashing(owner=widget)).findings
    assert (found.cause, [str(step) for step in found.paths[0]]) == (
        "crash",
        ["widget/one", "pod/web"],
    )
    assert "no replicas" in found.evidence[-1].text


@pytest.mark.parametrize(
    "status",
    [None, "fine", [], {"conditions": "x"}, {"conditions": [1, {}, {"type": []}]}, {"phase": {}}],
)
def test_a_custom_status_may_have_any_shape(status):
    assert causes(asked(thing(WIDGETS, "one", status=status))) == []


def test_owners_in_a_circle_end():
    first = thing(WIDGETS, "first")
    second = thing(WIDGETS, "second", first, status={"phase": "Failed"})
    first["metadata"]["ownerReferences"] = [controlled_by(second)]
    assert causes(asked(first, second)) == [("condition", "broken")]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ('admission webhook "a.example.com" denied the request: no', "webhook-denied"),
        ("ValidatingAdmissionPolicy 'a' with binding 'b' denied request: no", "policy-denied"),
        ("failed quota: a: must specify limits.cpu for: app", "quota-needs-resources"),
        ("exceeded quota: a, requested: pods=1, used: pods=2, limited: po", "quota-exceeded"),
        ("something that nobody foresaw", "refused"),
    ],
)
def test_refusals(answer, cause):
    rs = replica_set("web", 1, 0)
    failure = {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate"}
    rs["status"]["conditions"] = [failure | {"message": f'pods "web-" is forbidden: {answer}'}]
    [found] = asked(rs).findings
    assert (found.cause, found.evidence[0].text) == (cause, answer)


def scaler(**verdicts):
    said = [
        {"type": type_, "status": status, "reason": reason, "message": message}
        for type_, (status, reason, message) in verdicts.items()
    ]
    target = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 4}
    return thing(kinds.HORIZONTAL_POD_AUTOSCALERS, "web", spec=spec, status={"conditions": said})


ACTIVE = ("True", "ValidMetricFound", "")


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        ({"ScalingActive": ACTIVE}, []),
        ({"ScalingActive": ACTIVE, "ScalingLimited": ("True", "TooFewReplicas", "")}, []),
        (
            {"ScalingActive": ACTIVE, "ScalingLimited": ("True", "TooManyReplicas", "")},
            ["at-max-replicas"],
        ),
        ({"AbleToScale": ("False", "FailedGetScale", "")}, ["cannot-scale"]),
        ({"ScalingActive": ("False", "ScalingDisabled", "")}, ["scaled-to-zero"]),
        ({"ScalingActive": ("False", "FailedGetPodsMetric", "no metrics")}, ["no-metrics"]),
    ],
)
def test_autoscalers(verdicts, expected):
    assert [each.cause for each in asked(scaler(**verdicts)).findings] == expected
