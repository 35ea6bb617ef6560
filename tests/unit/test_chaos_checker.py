"""The checker of `make chaos` passes what is sound, and catches what is planted for each rule."""

import random

import pytest
from chaos import history
from chaos.checker import check
from chaos.history import Life, Oddity, Read, Recovery, State, Watch, Write
from chaos.schedule import SCENES, WAYS, schedule
from msgspec.structs import replace

KEY = "maps/a"


def state(version, tokens, key=KEY):
    return State(key, version, tuple(tokens))


def write(at, token, after, result, outcome="done"):
    return Write(at, at + 1, KEY, token, after, outcome, result)


def get(at, *found):
    return Read(at, at + 1, KEY, found)


def watch(*states, since=5, until=30):
    return Watch("maps", since, until, tuple((90, each) for each in states))


def final(*found):
    return Read(100, 101, "maps", found, 40, final=True)


A, AB, ABC, GONE = state(10, "a"), state(20, "ab"), state(30, "abc"), state(35, "")
SOUND = {
    "a": write(1, "a", 0, A),
    "b": write(3, "b", 10, AB),
    "c": write(5, "c", None, ABC),
    "read": get(7, ABC),
    "watch": watch(A, AB, ABC),
    "final": final(ABC),
    "life": Life("db-0", "node-1", 0, 10),
    "recovery": Recovery(1, ()),
}
C_UNKNOWN = write(5, "c", None, None, "unknown")
UNSEEN_DELETE = write(9, "", 30, None, "unknown")


def breaches(changes):
    return {breach for breach, _ in check([x for x in (SOUND | changes).values() if x])}


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({}, id="no faults"),
        pytest.param({"c": C_UNKNOWN}, id="an unknown write happened"),
        pytest.param({"c": C_UNKNOWN, "more": get(6.5, AB)}, id="it happened after its deadline"),
        pytest.param({"more": write(8, "d", 30, None, "unknown")}, id="it never happened"),
        pytest.param({"more": write(8, "d", 20, None, "refused")}, id="a conflict"),
        pytest.param({"more": get(5.5, AB)}, id="a read during a write has the old value"),
        pytest.param({"more": get(4.5, ABC)}, id="or the new one"),
        pytest.param({"more": get(0.5)}, id="nothing is found before the first write is done"),
        pytest.param({"more": write(9, "", 30, GONE), "final": final()}, id="a delete"),
        pytest.param({"more": UNSEEN_DELETE, "final": final()}, id="a delete that nobody saw"),
        pytest.param(
            {"more": UNSEEN_DELETE, "x": write(11, "x", 0, x := state(38, "x")), "final": final(x)},
            id="and after it a new object",
        ),
        pytest.param({"more": watch(A, until=15)}, id="a watch that expired"),
        pytest.param({"more": watch(ABC, since=25)}, id="a watch that began late"),
        pytest.param({"more": Life("db-0", "node-2", 10.1, 20)}, id="one life after another"),
        pytest.param({"more": Life("db-1", "node-1", 0, 10)}, id="two identities at once"),
    ],
)
def test_what_is_sound_passes(changes):
    assert breaches(changes) == set()


@pytest.mark.parametrize(
    ("breach", "changes"),
    [
        pytest.param("lost write", {"final": final(AB)}, id="the last write is gone at the end"),
        pytest.param("lost write", {"final": final()}, id="the object is gone at the end"),
        pytest.param("lost write", {"c": write(5, "c", None, state(25, "ac"))}, id="overwritten"),
        pytest.param("lost write", {"more": get(8, state(30, "abd"))}, id="two histories"),
        pytest.param("lost write", {"c": write(5, "c", 10, ABC)}, id="a conflict is overlooked"),
        pytest.param("lost write", {"more": write(5, "d", None, ABC)}, id="acknowledged in vain"),
        pytest.param("lost write", {"more": write(9, "", 30, GONE)}, id="a delete is undone"),
        pytest.param("made-up write", {"c": write(5, "c", 20, None, "refused")}, id="refused"),
        pytest.param("made-up write", {"c": None}, id="never sent"),
        pytest.param("made-up write", {"final": final(state(31, "abcc"))}, id="made twice"),
        pytest.param("stale read", {"more": get(6.5, AB)}, id="older than a write"),
        pytest.param("stale read", {"c": C_UNKNOWN, "more": get(9, AB)}, id="older than a read"),
        pytest.param("stale read", {"more": get(8)}, id="not found"),
        pytest.param("stale read", {"more": get(7), "x": UNSEEN_DELETE}, id="before its delete"),
        pytest.param("stale read", {"more": Read(8, 9, "maps", (AB,), 25)}, id="an old list"),
        pytest.param("stale read", {"more": Read(0, 9, "maps", (A,), 25)}, id="a torn list"),
        pytest.param("stale read", {"b": write(9, "b", 10, AB)}, id="a write into the past"),
        pytest.param("broken watch", {"watch": watch(A, ABC)}, id="a gap"),
        pytest.param("broken watch", {"watch": watch(A, AB)}, id="it falls silent"),
        pytest.param("broken watch", {"watch": watch(A, ABC, AB)}, id="out of order"),
        pytest.param("broken watch", {"watch": watch(A, AB, AB, ABC)}, id="a repeat"),
        pytest.param("broken watch", {"more": watch(A, AB, ABC, since=10)}, id="from too early"),
        pytest.param(
            "broken watch",
            {"b": write(3, "b", 10, None, "unknown"), "watch": watch(A, ABC)},
            id="a gap where nobody saw the change",
        ),
        pytest.param("twins", {"more": Life("db-0", "node-2", 9.5, 20)}, id="lives overlap"),
        pytest.param("no convergence", {"recovery": Recovery(150, ("no pods",))}, id="stuck"),
        pytest.param("odd answer", {"more": Oddity(3, "403")}, id="forbidden"),
        pytest.param("no evidence", {"final": None}, id="no final read"),
        pytest.param("no evidence", {"life": None}, id="no container"),
    ],
)
def test_a_planted_fault_is_caught(breach, changes):
    assert breach in breaches(changes)


def test_a_history_outlasts_its_file(tmp_path):
    history.save(SOUND.values(), tmp_path / "history")
    assert history.load(tmp_path / "history") == list(SOUND.values())


@pytest.mark.parametrize("seed", range(20))
def test_any_one_event_that_is_dropped_is_missed(seed):
    chance, states, records, tokens = random.Random(seed), [], [], ()
    for n in range(1, 30):
        token, after = "" if len(tokens) == 4 else f"t{n}", states[-1].version if tokens else 0
        states.append(state(n, tokens := (*tokens, token) if token else ()))
        known = chance.random() < 0.5 or len(tokens) in (0, 4)  # A delete names what it has seen.
        records.append(write(2 * n, token, after, *([states[-1]] if known else [None, "unknown"])))
    whole = watch(*states, since=0, until=29)
    records += [get(70, states[-1]), final(states[-1]), SOUND["life"], SOUND["recovery"]]
    assert check([*records, whole]) == []

    events = list(whole.events)
    del events[chance.randrange(len(events))]
    found = check([*records, replace(whole, events=tuple(events))])
    assert "broken watch" in {breach for breach, _ in found}


def test_a_schedule_is_its_seeds_and_ends_in_time():
    schedules = [schedule(seed, 60) for seed in range(100)]
    assert schedules[7] == schedule(7, 60) != schedules[8]
    blows = [blow for scenes in schedules for scene in scenes for blow in scene]
    assert all(0 <= blow.at < blow.until for blow in blows)
    assert all(sum(max(x.until for x in each) for each in scenes) <= 60 for scenes in schedules)
    everything = {(role, how) for roles, _ in SCENES for role in roles for how in WAYS}
    assert {(blow.role, blow.how) for blow in blows} == everything
