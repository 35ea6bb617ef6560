import random
from collections import Counter, deque

import pytest
from support.placement import HOST, ZONE, a_node, a_pod, at, away, deleting, near, spread, term

from wherry.api.errors import Conflict, Forbidden, Unreachable
from wherry.api.objects import Key
from wherry.rules.verdicts import ANNOTATION
from wherry.scheduler import reports
from wherry.scheduler.binding import bind
from wherry.scheduler.choice import Chosen, NoFit, choose
from wherry.scheduler.core import Core
from wherry.scheduler.views import PodView

ALL = {"cpu": "4"}


def core_of(*things):
    core = Core()
    for thing in things:
        (core.pod_changed if thing["kind"] == "Pod" else core.node_changed)(None, thing)
    return core


def drain(core):
    """Each searched pod's node, or "-"."""
    outcomes = {}
    while pod := core.take():
        if outcome := core.decide(pod):
            outcomes[pod.key.name] = outcome.node if isinstance(outcome, Chosen) else "-"
    return outcomes


def bound(pod, node):
    return {**pod, "spec": {**pod["spec"], "nodeName": node}}


def test_freed_room_goes_to_the_highest_priority_and_costs_the_rest_no_search():
    holder = a_pod("holder", needs=ALL, nodeName="a")
    core = core_of(a_node(), holder, *(a_pod(f"p{n}", needs=ALL, priority=n) for n in (1, 3, 2)))
    assert list(drain(core).items()) == [("p3", "-"), ("p2", "-"), ("p1", "-")]
    core.pod_changed(holder, {**holder, "status": {"phase": "Succeeded"}})
    assert drain(core) == {"p3": "a"}


def test_an_assumed_pod_holds_its_room_until_its_bind_has_certainly_failed():
    first = a_pod("first", needs=ALL)
    core = core_of(a_node(), first, a_pod("second", needs=ALL))
    assert drain(core) == {"first": "a", "second": "-"}
    core.pod_changed(first, a_pod("first", {"new": "label"}, ALL))
    core.retry_all()
    assert drain(core) == {"second": "-"}
    core.bind_failed("uid-first")
    assert drain(core) == {"second": "a"}
    core.retry("uid-first")
    assert drain(core) == {"first": "-"}


def test_a_heartbeat_or_our_own_report_earns_no_turn():
    pod = a_pod(needs={"cpu": "5"})
    core = core_of(a_node(), pod)
    drain(core)
    core.node_changed(a_node(), a_node(boot="two"))
    core.pod_changed(pod, {**pod, "status": {"conditions": [{"type": "PodScheduled"}]}})
    core.pod_changed(None, a_pod("other", nodeName="a"))
    assert core.take() is None


def test_gated_foreign_and_deleted_pods_are_left_alone():
    gated = a_pod("gated", schedulingGates=[{"name": "wait"}])
    core = core_of(a_node(), gated, a_pod("foreign", schedulerName="other"), deleting(a_pod()))
    assert drain(core) == {}
    core.pod_changed(gated, a_pod("gated"))
    assert drain(core) == {"gated": "a"}


def test_a_label_on_a_namespace_can_help():
    rule = term("db", namespaceSelector={"matchLabels": {"team": "red"}})
    db = a_pod("db", {"app": "db"}, namespace="red", nodeName="a")
    core = core_of(a_node(), db, a_pod(affinity=near(rule)))
    assert drain(core) == {"p": "-"}
    core.namespace_changed(None, {"metadata": {"name": "red", "labels": {"team": "red"}}})
    assert drain(core) == {"p": "a"}


class Story:
    """A watch that lags, binds that are slow or refused, and a scheduler that crashes."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.nodes, self.pods, self.core = {}, {}, Core()
        self.unseen, self.binds, self.resting = deque(), [], []

    def tell(self):
        for _ in range(3):
            self.change_node()
        acts = [self.create, self.delete, self.relabel, self.change_node, self.crash]
        acts += [self.see, self.decide, self.finish_bind]
        for act in self.random.choices(acts, [6, 2, 1, 1, 0.2, 14, 10, 6], k=300):
            act()
        while self.see() or self.decide() or self.finish_bind():
            pass

    def write(self, name, new):
        self.unseen.append(("pod_changed", self.pods.pop(name, None), new))
        if new:
            self.pods[name] = new

    def create(self):
        pick = self.random.choice
        rule = term(pick("uvw"), pick([HOST, ZONE]))
        wishes = [{}, {"affinity": near(rule)}, {"affinity": away(rule)}]
        wishes += [{"topologySpreadConstraints": spread(pick("uvw"))}]
        wishes += [{"ports": [{"hostPort": 80}]}]
        name = f"p{self.random.getrandbits(32)}"
        self.write(name, a_pod(name, {"app": pick("uvw")}, {"cpu": pick("012")}, **pick(wishes)))

    def delete(self):
        if self.pods:
            name = self.random.choice(list(self.pods))
            self.write(name, self.random.choice([None, deleting(self.pods[name])]))

    def relabel(self):
        if self.pods:
            name, pod = self.random.choice(list(self.pods.items()))
            labels = {"app": self.random.choice("uvw")}
            self.write(name, {**pod, "metadata": {**pod["metadata"], "labels": labels}})

    def change_node(self):
        name = self.random.choice("abcd")
        old, new = self.nodes.pop(name, None), None
        if not old or self.random.random() < 0.7:
            new = self.nodes[name] = a_node(name, {ZONE: self.random.choice("xy")})
        self.unseen.append(("node_changed", old, new))

    def crash(self):
        self.core = core_of(*self.pods.values(), *self.nodes.values())
        self.unseen, self.binds, self.resting = deque(), [], []

    def see(self):
        if self.unseen:
            listener, old, new = self.unseen.popleft()
            getattr(self.core, listener)(old, new)
            return True
        if self.resting:
            self.core.retry(self.resting.pop())
            return True
        return False

    def decide(self):
        if (pod := self.core.take()) and isinstance(outcome := self.core.decide(pod), Chosen):
            self.binds.append((pod, outcome.node))
        return pod

    def finish_bind(self):
        if not self.binds:
            return False
        view, node = self.binds.pop(self.random.randrange(len(self.binds)))
        pod = self.pods.get(view.key.name)
        if not pod or "deletionTimestamp" in pod["metadata"] or self.random.random() < 0.2:
            self.core.bind_failed(view.uid)
            self.resting.append(view.uid)
            return True
        assert "nodeName" not in pod["spec"], "bound twice"
        self.write(view.key.name, bound(pod, node))
        used = Counter()
        for each in self.pods.values():
            if each["spec"].get("nodeName") == node:
                (main,) = each["spec"]["containers"]
                used.update(cpu=int(main["resources"]["requests"]["cpu"]), ports=len(main["ports"]))
        assert used["cpu"] <= 4, "over-filled"
        assert used["ports"] <= 1, "over-filled"
        return True


@pytest.mark.parametrize("seed", range(40))
def test_no_node_is_over_filled_and_no_pod_that_fits_is_left_waiting(seed):
    story = Story(seed)
    story.tell()
    fresh = core_of(*story.pods.values(), *story.nodes.values())
    assert story.core.cluster.placed == fresh.cluster.placed
    while pod := fresh.take():
        outcome = choose(pod, fresh.cluster)
        assert isinstance(outcome, NoFit), f"{pod.key} was never woken"
        assert choose(pod, story.core.cluster) == outcome


def test_the_story_catches_a_scheduler_that_forgets_its_assumptions(monkeypatch):
    decide = Core.decide

    def forgetful(core, pod):
        outcome = decide(core, pod)
        core.cluster.release(pod.uid)
        return outcome

    def tell_all():
        for seed in range(40):
            Story(seed).tell()

    monkeypatch.setattr(Core, "decide", forgetful)
    with pytest.raises(AssertionError, match=r"over-filled|bound twice"):
        tell_all()


class ScriptedApi:
    def __init__(self, *replies):
        self.replies = deque(replies)

    async def create(self, *_, **__):
        if isinstance(reply := self.replies.popleft(), Exception):
            raise reply
        return reply

    find = create


LOST = Unreachable("timed out")
BINDS = {
    "the reply was lost": ([LOST, LOST, bound(a_pod(), "a")], True),
    "the request was lost": ([LOST, a_pod(), {}], True),
    "the request came late": ([LOST, a_pod(), Conflict("bound"), bound(a_pod(), "a")], True),
    "someone else bound it": ([Conflict("bound"), bound(a_pod(), "b")], False),
    "another pod has the name": ([Conflict("uid"), a_pod("twin")], False),
}


@pytest.mark.parametrize(("replies", "expected"), BINDS.values(), ids=BINDS)
async def test_a_bind_in_doubt_is_settled_by_reading(replies, expected):
    api = ScriptedApi(*replies)
    assert await bind(api, Key("default", "p"), "uid-p", "a") is expected
    assert not api.replies


async def test_a_refused_bind_of_an_unbound_pod_has_certainly_failed():
    with pytest.raises(Forbidden):
        await bind(ScriptedApi(Forbidden("no"), a_pod()), Key("default", "p"), "uid-p", "a")


def test_a_report_is_written_once_and_its_verdicts_go_when_the_pod_is_bound():
    pod, report = a_pod(), reports.Report("Unschedulable", "0/1", "{}")
    patch = reports.plan(pod, report, at(0))
    pod = {**pod, "status": patch["status"], "metadata": pod["metadata"] | patch["metadata"]}
    assert reports.plan(pod, report, at(9)) == {}
    removal = {"metadata": {"annotations": {ANNOTATION: None}}}
    assert reports.plan(bound(pod, "a"), report, at(9)) == removal


def test_a_view_outlives_changes_to_status_only():
    view = PodView.of(a_pod())
    assert view.describes({**a_pod(), "status": {"phase": "Running"}})
    assert not any(map(view.describes, [a_pod(needs=ALL), a_pod(owner="rs"), deleting(a_pod())]))
