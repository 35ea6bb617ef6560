import random
from dataclasses import replace

import pytest
from support.kubelet import SANDBOX, WELL, a_pod, a_run, at, container, facts_of, sidecar

from wherry.api.times import format_time
from wherry.kubelet.facts import Ending, Health, Setback, history
from wherry.kubelet.plan import (
    MakeSandbox,
    MountVolumes,
    Prune,
    Release,
    Start,
    Stop,
    Wait,
    ending_of,
    next_actions,
)
from wherry.kubelet.runtime import Observed
from wherry.kubelet.status import pod_status

STAGED = a_pod(initContainers=[container("one"), sidecar("side"), container("two")])
DEAD = replace(SANDBOX, ready=False)


def plan(pod, facts, now=1):
    facts = replace(facts, ending=ending_of(pod, facts, at(now)))
    return list(next_actions(pod, facts, at(now)))


def stopped(actions):
    return [each.run.name for each in actions if isinstance(each, Stop)]


@pytest.mark.parametrize(
    ("pod", "facts", "expected"),
    [
        pytest.param(
            a_pod(),
            facts_of(sandbox=None, mounted=False),
            [MountVolumes(), MakeSandbox()],
            id="volumes and sandbox are prepared together",
        ),
        pytest.param(
            a_pod(),
            facts_of(sandbox=None, may_start=False),
            [],
            id="nothing starts on a fenced node",
        ),
        pytest.param(a_pod(), facts_of(a_run(code=1), may_start=False), [], id="nor restarts"),
        pytest.param(a_pod(), facts_of(a_run()), [], id="a running container is adopted"),
        pytest.param(
            a_pod(container(env=[{"name": "NEW"}])),
            facts_of(a_run()),
            [],
            id="a new default restarts nothing",
        ),
        pytest.param(
            a_pod(container(), container("b")),
            facts_of(),
            [Start("main")],
            id="first starts go in order",
        ),
        pytest.param(
            a_pod(container(), container("b")),
            facts_of(a_run(), health={"main": Health()}),
            [],
            id="a postStart hook holds the next",
        ),
        pytest.param(
            a_pod(container(), container("b")),
            facts_of(a_run("b", 1)),
            [Start("main"), Start("b", 1, 1)],
            id="a restart waits for no other",
        ),
        pytest.param(STAGED, facts_of(), [Start("one")], id="init containers come first"),
        pytest.param(
            STAGED, facts_of(a_run("one", 1)), [Start("one", 1, 1)], id="a failed one is retried"
        ),
        pytest.param(
            STAGED,
            facts_of(a_run("one", 0), a_run("side"), health={"side": Health(True)}),
            [],
            id="a sidecar must have started",
        ),
        pytest.param(
            STAGED, facts_of(a_run("one", 0), a_run("side")), [Start("two")], id="but need not end"
        ),
        pytest.param(
            STAGED,
            facts_of(a_run("side"), a_run()),
            [],
            id="a main container proves that init is done",
        ),
        pytest.param(
            STAGED,
            facts_of(a_run("side", 0), a_run()),
            [Start("side", 1, 1)],
            id="a sidecar always restarts",
        ),
        pytest.param(
            STAGED,
            facts_of(a_run("one", 0, sandbox="old"), a_run(code=255, sandbox="old")),
            [Start("one", 1)],
            id="a new sandbox repeats init",
        ),
        pytest.param(
            a_pod(),
            facts_of(a_run(code=137), sandbox=DEAD),
            [MakeSandbox()],
            id="a dead sandbox is replaced",
        ),
        pytest.param(
            a_pod(restartPolicy="OnFailure"),
            facts_of(a_run(code=0)),
            [Release()],
            id="success ends OnFailure",
        ),
        pytest.param(
            a_pod(restartPolicy="OnFailure"),
            facts_of(a_run(code=0), health={"main": replace(WELL, failure="probe")}),
            [Start("main", 1, 1)],
            id="unless a probe had it stopped",
        ),
        pytest.param(
            a_pod(restartPolicy="Never"), facts_of(a_run(code=3)), [Release()], id="Never"
        ),
        pytest.param(
            a_pod(status={"phase": "Succeeded"}),
            facts_of(sandbox=None),
            [Release()],
            id="a terminal phase is final",
        ),
        pytest.param(
            a_pod(ephemeralContainers=[container("debug")]),
            facts_of(a_run(), a_run("debug", 1)),
            [],
            id="an ephemeral container runs once",
        ),
        pytest.param(
            a_pod(),
            facts_of(a_run(attempt=2), a_run(code=1, attempt=1), a_run(code=1)),
            [Prune(a_run(code=1))],
            id="two runs are kept",
        ),
    ],
)
def test_next_actions(pod, facts, expected):
    assert plan(pod, facts) == expected


@pytest.mark.parametrize(
    ("crashes", "ran", "delay"), [(0, 1, 0), (1, 1, 10), (3, 1, 40), (50, 1, 300), (50, 601, 0)]
)
def test_the_crash_loop_backs_off_and_forgives_a_long_run(crashes, ran, delay):
    facts = facts_of(a_run(code=1, crashes=crashes, ended=ran))
    if delay:
        (wait,) = plan(a_pod(), facts, ran + delay - 0.1)
        assert (wait.until, wait.reason) == (at(ran + delay), "CrashLoopBackOff")
    assert plan(a_pod(), facts, ran + delay) == [Start("main", 1, crashes + 1 if delay else 1)]


def test_a_failed_pull_shows_its_error_then_its_back_off_and_holds_no_other_container():
    pod = a_pod(container(), container("b"))
    facts = facts_of(setbacks={"main": Setback("ErrImagePull", "no", at(0), at(10))})
    assert plan(pod, facts, 1) == [Wait("main", at(2), "ErrImagePull", "no"), Start("b")]
    assert plan(pod, facts, 3)[0] == Wait("main", at(10), "ImagePullBackOff", "no")
    assert plan(pod, facts, 10) == [Start("main")]


def test_a_changed_image_or_a_dead_sandbox_stops_what_it_concerns():
    pod = a_pod(container(), container("b"))
    assert stopped(plan(pod, facts_of(a_run(image="old"), a_run("b")))) == ["main"]
    actions = plan(pod, facts_of(a_run(), a_run("b"), sandbox=DEAD))
    assert stopped(actions) == ["main", "b"]
    assert MakeSandbox() not in actions


def test_sidecars_stop_last_and_in_reverse_and_release_waits_for_all():
    pod = a_pod(initContainers=[sidecar("a"), sidecar("b")], metadata={"deletionTimestamp": "x"})
    assert stopped(plan(pod, facts_of(a_run("a"), a_run("b"), a_run()))) == ["main"]
    assert stopped(plan(pod, facts_of(a_run("a"), a_run("b"), a_run(code=0)))) == ["b"]
    assert plan(pod, facts_of(starting={"main"})) == []
    assert plan(pod, facts_of(a_run("a", 0))) == [Release()]


@pytest.mark.parametrize(("grace", "by"), [(3, 8), (100, 30), (2**63 - 1, 30)])
def test_a_second_delete_can_only_shorten_the_grace_period(grace, by):
    pod = a_pod(metadata={"deletionTimestamp": "x", "deletionGracePeriodSeconds": grace})
    assert ending_of(pod, facts_of(a_run(), ending=Ending(at(30))), at(5)).stop_by == at(by)


def test_the_active_deadline_sets_an_alarm_and_then_fails_the_pod():
    pod = a_pod(activeDeadlineSeconds=10, status={"startTime": format_time(at(0))})
    (alarm,) = plan(pod, facts_of(a_run()), 10)
    assert ending_of(pod, facts_of(a_run()), alarm.until).reason == "DeadlineExceeded"


def test_a_container_that_was_pruned_is_neither_run_again_nor_counted_from_zero():
    def after_pruning(pod, *runs):
        reported = pod_status(pod, facts_of(*runs), [], "ip", at(5))
        return replace(facts_of(), runs=history(Observed(SANDBOX), reported, at(6)))

    once = a_pod(container(), container("b"), restartPolicy="Never")
    assert plan(once, after_pruning(once, a_run(code=0))) == [Start("b")]
    facts = after_pruning(a_pod(), a_run(attempt=4), a_run(code=1, attempt=3))
    assert [run.exit.reason for run in facts.runs["main"]] == ["ContainerStatusUnknown", "Error"]
    assert plan(a_pod(), facts, 6) == [Start("main", 5, 1)]


@pytest.mark.parametrize("seed", range(40))
def test_whatever_happens_no_container_runs_twice_or_early_and_a_deleted_pod_ends(seed):
    chance = random.Random(seed)
    inits = [chance.choice([container, sidecar])(f"i{n}") for n in range(chance.randrange(4))]
    policy = chance.choice(["Always", "OnFailure", "Never"])
    pod = a_pod(container(), container("b"), initContainers=inits, restartPolicy=policy)
    steps = [each["name"] for each in inits if "restartPolicy" not in each]
    runs, sandbox, ending = {}, None, None
    for tick in range(1, 70):
        now = at(1000 * tick)
        if tick == 60:
            pod["metadata"]["deletionTimestamp"] = "x"
        facts = facts_of(*runs.values(), sandbox=sandbox, ending=ending)
        ending = ending_of(pod, facts, now)
        facts = replace(facts, ending=ending)
        actions = list(next_actions(pod, facts, now))
        if pod_status(pod, facts, actions, "ip", now)["phase"] in ("Succeeded", "Failed"):
            assert not facts.running()
        for action in actions:
            match action:
                case MakeSandbox():
                    sandbox = replace(SANDBOX, id=f"sandbox-{tick}")
                case Start(name, attempt):
                    assert not ending
                    assert name not in runs or runs[name].exit
                    if name in ("main", "b"):
                        assert all(
                            (runs[each].sandbox, runs[each].exit.code) == (sandbox.id, 0)
                            for each in steps
                        )
                        assert policy != "Never" or name not in runs
                    runs[name] = a_run(name, attempt=attempt, sandbox=sandbox.id)
                case Stop(run):
                    runs[run.name] = replace(run, exit=a_run(code=143).exit)
        if (running := [run for run in runs.values() if not run.exit]) and chance.random() < 0.5:
            run = chance.choice(running)
            runs[run.name] = replace(run, exit=a_run(code=chance.choice([0, 0, 0, 1])).exit)
        if sandbox and chance.random() < 0.05:
            sandbox = replace(sandbox, ready=False)
    assert actions == [Release()]
