"""A trace's words and layout, and the loops and fights that it points out."""

from datetime import UTC

import pytest

from wherry.api.history import Change, Step, Writer
from wherry.cli.trace.settling import is_settled
from wherry.cli.trace.timeline import Timeline
from wherry.cli.trace.troubles import troubles
from wherry.cli.trace.wording import what, who
from wherry.failure import Failure

STATE = "status.containerStatuses[web].state"


def step(changes=(), verb="updated", by="ann", time=0.0, name="a", **more):
    changes = [Change(path=path, old=old, new=new) for path, old, new in changes]
    known = {"revision": 1, "kind": "Widget", "name": name, "uid": name, "changes": changes}
    return Step(verb=verb, time=time, writer=Writer(user=by), **known, **more)


@pytest.mark.parametrize(
    ("writer", "expected"),
    [
        (("system:kube-controller-manager", "x", "deployment"), "deployment controller"),
        (("system:node:node-2", "kubelet", ""), "kubelet on node-2"),
        (("wherry:admin", "kubectl-client-side-apply", ""), "admin (apply)"),
        (("system:serviceaccount:ops:robot", "kopf", ""), "ops/robot (kopf)"),
        (("eve", "kube-scheduler", "deployment"), "eve (kube-scheduler/deployment)"),
    ],
)
def test_a_writer_goes_by_its_authenticated_user(writer, expected):
    assert who(Writer(**dict(zip(("user", "manager", "loop"), writer, strict=True)))) == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([("spec.replicas", 3, 5)], "spec.replicas: 3 → 5"),
        ([("status.readyReplicas", 1, None)], "readyReplicas: 1 → 0"),
        ([("status.ready", None, 0)], "status.ready: 0"),
        (
            [
                ("spec.nodeName", None, "n"),
                ("status.conditions[PodScheduled].status", None, "True"),
            ],
            "bound to n",
        ),
        (
            [
                ("status.conditions[Ready].status", "True", "False"),
                ("status.conditions[Ready].reason", None, "Sad"),
                ("status.conditions[Ready].lastTransitionTime", "1", "2"),
            ],
            "not Ready (Sad)",
        ),
        (
            [
                (f"{STATE}.running.startedAt", "1", None),
                (f"{STATE}.terminated.exitCode", None, 137),
                (f"{STATE}.terminated.reason", None, "OOMKilled"),
            ],
            "container web exited with 137 (OOMKilled)",
        ),
        ([("spec.template.spec.containers[web].image", "a:1", "a:2")], "image of web: a:1 → a:2"),
        ([("status.observedGeneration", 1, 2)], "has seen generation 2"),
        ([("data.motd", "hi", "a\nb\x1b[2J")], 'data.motd: hi → "a\\nb\\u001b[2J"'),
        ([(key, None, 1) for key in "abcdefg"], "a: 1, b: 1, c: 1, d: 1, e: 1, and 2 more"),
    ],
)
def test_what_changed(changes, expected):
    assert what(step(changes)) == expected


def test_descendants_are_indented_also_in_later_answers_and_a_step_is_one_line():
    timeline = Timeline(zone=UTC)
    first = [step(verb="created", name="b", owner="a", time=1), step(verb="deleted", time=1.25)]
    later = [step(verb="created", name="c", owner="b", time=200)]
    later += [step(verb="noted", name="c", time=201, note="one\ntwo", warning=True)]
    lines = [*timeline.lines(first), *timeline.lines(later)]
    assert [(line[:17], line[43:70].rstrip(), line[72:]) for line in lines] == [
        ("TIME        AFTER", "OBJECT", "WHAT"),
        ("00:00:01  +0.000s", "  widget/b", "created"),
        ("00:00:01  +0.250s", "widget/a", "removed"),
        ("00:03:20   +3m19s", "    widget/c", "created"),
        ("00:03:21   +3m20s", "    widget/c", "warning: one two"),
    ]


def sets(*turns, pause=0.1):
    return [
        step([("spec.size", None, value)], by=by, time=n * pause)
        for n, (by, value) in enumerate(turns)
    ]


def lives(times, ender):
    return [step(verb="created"), step(verb="deleted", by=ender)] * times


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        pytest.param(sets(*[("ann", 1), ("bob", 2)] * 3), ["fight"], id="two undo each other"),
        pytest.param(sets(*[("ann", 1), ("bob", 2)] * 3, pause=30), ["fight"], id="also slowly"),
        pytest.param(sets(("ann", 1), ("bob", 2), ("ann", 1)), [], id="one repair of drift"),
        pytest.param(
            sets(*[(by, n) for n, by in enumerate(["ann", "bob"] * 6)]), [], id="taking turns"
        ),
        pytest.param(sets(*[("ann", n) for n in range(9)]), ["loop"], id="one never rests"),
        pytest.param(sets(*[("ann", n) for n in range(9)], pause=10), [], id="a timer"),
        pytest.param(
            [
                each
                for n, write in enumerate(sets(*[("ann", n) for n in range(20)]))
                for each in (step(verb="created", by="bob", name=f"pod-{n}"), write)
            ],
            [],
            id="counting what others do",
        ),
        pytest.param(lives(4, "ann"), ["loop"], id="one makes and deletes"),
        pytest.param(lives(4, "bob"), ["fight"], id="one makes and another deletes"),
        pytest.param(lives(2, "bob"), [], id="a restart"),
    ],
)
def test_troubles(steps, expected):
    assert [each.type for each in troubles(steps)] == expected


def a(kind, api_version="v1", phase="", **conditions):
    listed = [{"type": name, "status": str(value)} for name, value in conditions.items()]
    status = {"phase": phase, "conditions": listed}
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}, "status": status}


@pytest.mark.parametrize(
    ("thing", "expected"),
    [
        (a("ConfigMap"), True),
        (a("Pod", phase="Pending"), False),
        (a("Pod", phase="Succeeded", Ready=False), True),
        (a("Job", "batch/v1"), False),
        (a("Job", "batch/v1", Complete=True), True),
        (a("Widget", "example.com/v1", Ready=False), False),
    ],
)
def test_settling(thing, expected):
    assert is_settled(thing) is expected


def test_what_has_failed_will_not_settle():
    with pytest.raises(Failure, match="job/x failed"):
        is_settled(a("Job", "batch/v1", Failed=True))
