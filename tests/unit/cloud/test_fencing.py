import pytest
from support.placement import a_node, at, taint

from wherry.cloud.engine import Container, Happening
from wherry.cloud.fate import Dead, History, Running, Stopped, Undecided, fate_of
from wherry.cloud.fencing import ENGINE_ANNOTATION, STOPPED_ANNOTATION, container_of, is_on, plan
from wherry.rules.fencing import FENCE, FENCED_BOOT_ANNOTATION


def container(status="exited", code=137):
    return Container("id", status, code, "run-1")


def died(code):
    return Dead(f"died with exit code {code}")


STOPPED, REMOVED = Stopped("run-1"), Dead("was removed")
FATES = {  # The events, the inspection, and the fate at once and 2 s later. We started at 0.
    "paused": ("start", container("paused"), Running(), Running()),
    "docker kill": ("kill:9 die", container(), died(137), died(137)),
    "docker kill -s TERM": ("kill:15 die", container(code=0), Undecided(6), died(0)),
    "a crash": ("die", container(code=1), died(1), died(1)),
    "an exit of its own": ("die", container(code=0), died(0), died(0)),
    "a crash that Docker restarts": ("start", container("restarting", 1), died(1), died(1)),
    "docker stop": ("kill:15 die stop", container(code=0), STOPPED, STOPPED),
    "a stop that lost patience": ("kill:15 kill:9 die stop", container(), STOPPED, STOPPED),
    "killed after a stop and a start": (
        "kill:15 die stop start kill:9 die",
        container(),
        died(137),
        died(137),
    ),
    "events lost, clean exit": ("start", container(code=0), Undecided(6), STOPPED),
    "events lost, killed": ("start", container(), Undecided(6), died(137)),
    "removed": ("kill:9 die destroy", None, REMOVED, REMOVED),
    "stopped, then removed": ("kill:15 die stop destroy", None, REMOVED, REMOVED),
    "dead before our start": ("", container(code=255), Undecided(6), Undecided(30)),
    "removed before our start": ("", None, Undecided(30), Undecided(30)),
}


@pytest.mark.parametrize(("events", "seen", "at_once", "later"), FATES.values(), ids=FATES)
def test_fate(events, seen, at_once, later):
    history = History()
    for action, _, signal in (word.partition(":") for word in events.split()):
        history = history.after(Happening("node", action, int(signal or 0)))
    history = history.on_seeing(seen, 5)
    assert [fate_of(seen, history, "", 0, now) for now in (5, 7)] == [at_once, later]


@pytest.mark.parametrize(("noted", "fate"), [("run-1", STOPPED), ("run-0", died(137))])
def test_after_our_restart_only_the_noted_run_counts_as_stopped(noted, fate):
    assert fate_of(container(), History().on_seeing(container(), 0), noted, 0, 30) == fate


def ours(fenced_boot=None, **more):
    notes = {ENGINE_ANNOTATION: "engine"}
    if fenced_boot:
        notes[FENCED_BOOT_ANNOTATION] = fenced_boot
        more.setdefault("taints", [taint("mine"), FENCE])
    return a_node(notes=notes, **more)


def gist(step):
    if step is None:
        return None
    assert step.patch["metadata"]["resourceVersion"] == "7"
    if step.subresource:
        return step.patch["status"]["conditions"][0]["status"]
    keys = [each["key"].rpartition("/")[2] for each in step.patch.get("spec", {}).get("taints", ())]
    return keys, step.patch["metadata"]["annotations"], step.lifts


STEPS = {
    "a new node is claimed": (a_node(), Running(), ([], {ENGINE_ANNOTATION: "engine"}, False)),
    "then left": (ours(), Running(), None),
    "in doubt": (ours(), Undecided(9), None),
    "a stop is noted": (ours(), STOPPED, ([], {STOPPED_ANNOTATION: "run-1"}, False)),
    "fence": (
        ours(taints=[taint("mine")]),
        REMOVED,
        (["mine", "out-of-service"], {FENCED_BOOT_ANNOTATION: "one"}, False),
    ),
    "then not ready": (ours("one"), REMOVED, "False"),
    "then nothing": (ours("one", ready="False"), REMOVED, None),
    "running is not enough": (ours("one"), Running(), None),
    "a new boot lifts": (
        ours("one", boot="two"),
        Running(),
        (["mine"], {FENCED_BOOT_ANNOTATION: None}, True),
    ),
    "dead again before the lift": (
        ours("one", boot="two"),
        REMOVED,
        (["mine", "out-of-service"], {FENCED_BOOT_ANNOTATION: "two"}, False),
    ),
    "a person's taint is not lifted": (ours(taints=[FENCE], boot="two"), Running(), None),
    "nor taken over": (ours(taints=[FENCE]), REMOVED, None),
    "lifted by hand": (
        ours("one", taints=[]),
        Running(),
        ([], {FENCED_BOOT_ANNOTATION: None}, False),
    ),
}


@pytest.mark.parametrize(("node", "fate", "expected"), STEPS.values(), ids=STEPS)
def test_steps(node, fate, expected):
    assert gist(plan(node, fate, "engine", at(0))) == expected


@pytest.mark.parametrize(
    ("provider", "expected"),
    [
        ("wherry://demo/demo-node-1", "demo-node-1"),
        ("wherry://other/demo-node-1", None),
        ("wherry://demo/../info", None),
        ("wherry://demo/", None),
        ("aws://demo/x", None),
    ],
)
def test_only_our_own_provider_ids_name_a_container(provider, expected):
    assert container_of(a_node(providerID=provider), "demo") == expected


def test_a_missing_container_is_ours_only_if_we_once_had_it():
    assert is_on(ours(), "engine", exists=False, running=False)
    assert not is_on(a_node(), "engine", exists=False, running=False)
    assert not is_on(ours(), "another", exists=True, running=False)
