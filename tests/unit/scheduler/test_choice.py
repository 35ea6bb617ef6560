import pytest
from support.placement import (
    HOST,
    PREFERRED,
    REQUIRED,
    ZONE,
    a_node,
    a_pod,
    away,
    deleting,
    near,
    spread,
    taint,
    term,
)

from wherry.rules import verdicts
from wherry.scheduler.choice import Chosen, choose
from wherry.scheduler.cluster import ClusterView
from wherry.scheduler.views import PodView

WEB, DB = {"app": "web"}, {"app": "db"}
ZONED = [a_node("a", {ZONE: "x"}), a_node("b", {ZONE: "x"}), a_node("c", {ZONE: "y"})]
SKEWED = "node(s) didn't match pod topology spread constraints"


def cluster_of(nodes, pods=()):
    cluster = ClusterView()
    cluster.namespaces = {"default": {}, "red": {"team": "red"}}
    for pod in pods:
        cluster.place(PodView.of(pod), pod["spec"]["nodeName"])
    for node in nodes:
        cluster.put_node(node)
    return cluster


def feasible(pod, nodes, pods):
    """Pins the pod to each node in turn, by a resource that only that node has."""
    found = ""
    pod["spec"]["containers"][0]["resources"]["requests"]["pin"] = "1"
    for node in nodes:
        status = {"allocatable": {**node["status"]["allocatable"], "pin": "1"}}
        pinned = [{**node, "status": status} if each is node else each for each in nodes]
        if isinstance(outcome := choose(PodView.of(pod), cluster_of(pinned, pods)), Chosen):
            found += outcome.node
    return found


def port(number, **more):
    return [{"containerPort": 80, "hostPort": number, **more}]


def named(*names):
    fields = [{"key": "metadata.name", "operator": "In", "values": list(names)}]
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchFields": fields}]}}}


def on(node, labels=WEB, name=None, **more):
    return a_pod(name or f"on-{node}", labels, nodeName=node, **more)


@pytest.mark.parametrize(
    ("pod", "node", "placed", "reason", "detail"),
    [
        (
            a_pod(needs={"cpu": "2"}),
            a_node(),
            [on("a", needs={"cpu": "2500m"})],
            "Insufficient cpu",
            "needs 2, has 1500m free of 4",
        ),
        (
            a_pod(needs={"x.io/gpu": "1"}),
            a_node(),
            [],
            "Insufficient x.io/gpu",
            "needs 1, has 0 free of 0",
        ),
        (
            a_pod(),
            a_node(room={"pods": "1"}),
            [on("a")],
            "Too many pods",
            "needs 1, has 0 free of 1",
        ),
        (a_pod(), a_node(unschedulable=True), [], "node(s) were unschedulable", "is cordoned"),
        (
            a_pod(),
            a_node(taints=[taint("k", "NoExecute", value="v")]),
            [],
            "node(s) had untolerated taint(s)",
            "has k=v:NoExecute",
        ),
        (
            a_pod(nodeSelector={"disk": "ssd"}),
            a_node(labels={"disk": "hdd"}),
            [],
            "node(s) didn't match Pod's node affinity/selector",
            "needs disk=ssd (has disk=hdd)",
        ),
        (
            a_pod(affinity=named("z")),
            a_node(),
            [],
            "node(s) didn't satisfy plugin(s) [NodeAffinity]",
            "the pod asks by name for z",
        ),
        (
            a_pod(ports=port(80, hostIP="127.0.0.1")),
            a_node(),
            [on("a", ports=port(80))],
            "node(s) didn't have free ports for the requested pod ports",
            "80/TCP is held by default/on-a",
        ),
        (
            a_pod(affinity=near(term("db"))),
            a_node(),
            [],
            "node(s) didn't match pod affinity rules",
            f"{HOST}=a has no pod(s) with app=db",
        ),
        (
            a_pod(affinity=away(term("web"))),
            a_node(),
            [on("a")],
            "node(s) didn't match pod anti-affinity rules",
            f"{HOST}=a has 1 pod(s) with app=web",
        ),
        (
            a_pod(labels=DB),
            a_node(),
            [on("a", affinity=away(term("db")))],
            "node(s) didn't satisfy existing pods anti-affinity rules",
            f"{HOST}=a has 1 pod(s) that keep away pod(s) with app=db",
        ),
        (
            a_pod(topologySpreadConstraints=spread("web")),
            a_node(),
            [],
            f"{SKEWED} (missing required label)",
            f"has no label {ZONE}",
        ),
    ],
)
def test_a_refusal_has_kubernetes_reason_and_our_numbers(pod, node, placed, reason, detail):
    outcome = choose(PodView.of(pod), cluster_of([node], placed))
    assert outcome.message == f"0/1 nodes are available: 1 {reason}."
    assert outcome.rejections == {"a": (verdicts.Rejection(reason, detail),)}


def test_reasons_are_counted_across_nodes():
    pod = PodView.of(a_pod(needs={"cpu": "5", "memory": "9Gi"}))
    nodes = [a_node("a"), a_node("b", room={"cpu": "8"}), a_node("c", unschedulable=True)]
    assert choose(pod, cluster_of(nodes)).message == (
        "0/3 nodes are available: 1 Insufficient cpu, 1 node(s) were unschedulable, "
        "2 Insufficient memory."
    )
    assert choose(pod, cluster_of([])).message == "no nodes available to schedule pods"


def spreading(**more):
    selector = more.pop("nodeSelector", {})
    rules = spread("web", **more)
    return a_pod(labels={**WEB, "v": "2"}, topologySpreadConstraints=rules, nodeSelector=selector)


ELSEWHERE = [on("a", namespace="red")]
CASES = {
    "named nodes": (a_pod(affinity=named("b", "c")), [], "bc"),
    "ports differ by protocol": (
        a_pod(ports=port(53, protocol="UDP")),
        [on("a", ports=port(53))],
        "abc",
    ),
    "ports differ by address": (
        a_pod(ports=port(53, hostIP="127.0.0.1")),
        [on("a", ports=port(53, hostIP="127.0.0.2"))],
        "abc",
    ),
    "affinity means the whole domain": (a_pod(affinity=near(term("web", ZONE))), [on("a")], "ab"),
    "the first of its kind goes anywhere": (
        a_pod(labels=WEB, affinity=near(term("web"))),
        [],
        "abc",
    ),
    "the second follows": (a_pod(labels=WEB, affinity=near(term("web"))), [on("b")], "b"),
    "one pod must match all terms": (
        a_pod(affinity=near(term("web"), term("db"))),
        [on("a"), on("a", DB, "db")],
        "",
    ),
    "own namespace by default": (a_pod(affinity=away(term("web"))), ELSEWHERE, "abc"),
    "listed namespaces": (a_pod(affinity=away(term("web", namespaces=["red"]))), ELSEWHERE, "bc"),
    "an empty namespace selector is all": (
        a_pod(affinity=away(term("web", namespaceSelector={}))),
        ELSEWHERE,
        "bc",
    ),
    "a namespace selector leaves out our own": (
        a_pod(affinity=away(term("web", namespaceSelector={"matchLabels": {"team": "red"}}))),
        [*ELSEWHERE, on("b")],
        "bc",
    ),
    "no selector matches nothing": (a_pod(affinity=away({"topologyKey": HOST})), [on("a")], "abc"),
    "mismatchLabelKeys": (
        a_pod(labels={"v": "2"}, affinity=away(term("web", mismatchLabelKeys=["v"]))),
        [on("a", {**WEB, "v": "1"}), on("b", {**WEB, "v": "2"})],
        "bc",
    ),
    "symmetry": (a_pod(labels=DB), [on("a", affinity=away(term("db", ZONE)))], "c"),
    "symmetry stays in its namespace": (
        a_pod(labels=DB, namespace="red"),
        [on("a", affinity=away(term("db")))],
        "abc",
    ),
    "a terminating pod still repels": (
        a_pod(affinity=away(term("web"))),
        [deleting(on("a"))],
        "bc",
    ),
    "skew": (spreading(), [on("a")], "c"),
    "a wider skew": (spreading(maxSkew=2), [on("a")], "abc"),
    "skew ignores terminating pods": (spreading(), [deleting(on("a"))], "abc"),
    "skew ignores other namespaces": (spreading(), ELSEWHERE, "abc"),
    "minDomains": (spreading(minDomains=3), [on("a"), on("c")], ""),
    "matchLabelKeys": (spreading(matchLabelKeys=["v"]), [on("a", {**WEB, "v": "1"})], "abc"),
    "unselected domains do not count": (spreading(nodeSelector={ZONE: "x"}), [on("a")], "ab"),
    "unless the policy says so": (
        spreading(nodeSelector={ZONE: "x"}, nodeAffinityPolicy="Ignore"),
        [on("a")],
        "",
    ),
}


@pytest.mark.parametrize(("pod", "placed", "expected"), CASES.values(), ids=CASES)
def test_feasible_nodes(pod, placed, expected):
    assert feasible(pod, ZONED, placed) == expected


@pytest.mark.parametrize(("policy", "expected"), [("Ignore", ""), ("Honor", "ab")])
def test_a_tainted_domain_counts_unless_taints_are_honoured(policy, expected):
    nodes = [*ZONED[:2], a_node("c", {ZONE: "y"}, taints=[taint("closed")])]
    assert feasible(spreading(nodeTaintsPolicy=policy), nodes, [on("a")]) == expected


def liking(kind, rule):
    return {kind: {PREFERRED: [{"weight": 10, "podAffinityTerm": rule}]}}


def preferring(node):
    wish = {"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]}
    return {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": wish}]}}


BUSY = on("c", {}, "busy", needs={"cpu": "2"})
WISHES = {
    "least allocated": (a_pod(), [on("a"), BUSY], "b"),
    "a preferred node, though busy": (a_pod(affinity=preferring("c")), [BUSY], "c"),
    "preferred company": (a_pod(affinity=liking("podAffinity", term("web"))), [on("c")], "c"),
    "preferred distance": (
        a_pod(affinity=liking("podAntiAffinity", term("web", ZONE))),
        [on("a"), BUSY],
        "c",
    ),
    "another pod's preference": (
        a_pod(labels=DB),
        [on("c", affinity=liking("podAffinity", term("db")))],
        "c",
    ),
    "a soft spread": (spreading(whenUnsatisfiable="ScheduleAnyway"), [on("a"), BUSY], "c"),
    "replicas part": (a_pod(owner="rs"), [on("a", owner="rs"), on("b", owner="rs"), BUSY], "c"),
    "replicas change zones": (a_pod(owner="rs"), [on("a", owner="rs"), on("c", {})], "c"),
}


@pytest.mark.parametrize(("pod", "placed", "expected"), WISHES.values(), ids=WISHES)
def test_best_node(pod, placed, expected):
    cluster = cluster_of(ZONED, placed)
    assert {choose(PodView.of(pod), cluster, start).node for start in range(3)} == {expected}


def test_a_soft_taint_is_avoided_but_never_blocks():
    soft = a_node("a", taints=[taint("rather-not", "PreferNoSchedule")])
    assert choose(PodView.of(a_pod()), cluster_of([soft, a_node("c")], [BUSY])).node == "c"
    assert choose(PodView.of(a_pod()), cluster_of([soft])).node == "a"


def test_a_large_cluster_is_sampled_yet_its_one_fitting_node_is_found():
    cluster = cluster_of([a_node(f"n{index}") for index in range(500)])
    assert choose(PodView.of(a_pod()), cluster).examined == 16
    assert choose(PodView.of(a_pod(affinity=preferring("n9"))), cluster).examined == 230
    assert choose(PodView.of(a_pod(affinity=named("n400"))), cluster) == Chosen("n400", 1)
    assert choose(PodView.of(a_pod(nodeSelector={HOST: "n7"})), cluster, 8).node == "n7"


def test_the_record_is_bounded_and_still_shows_every_reason():
    nodes = [a_node(f"n{index}", room={"cpu": f"{index + 1}m"}) for index in range(1000)]
    nodes += [a_node(f"z{index}", unschedulable=True) for index in range(20)]
    pod = a_pod(needs={"cpu": "2"})
    text = verdicts.record(choose(PodView.of(pod), cluster_of(nodes)).rejections)
    assert len(text.encode()) <= verdicts.MOST_BYTES
    pod["metadata"]["annotations"] = {verdicts.ANNOTATION: text}
    read = verdicts.verdicts_of(pod)
    first, second, *_ = read.verdicts
    assert (read.nodes, first.nodes, second.count, len(second.nodes)) == (1020, ["n0"], 20, 10)


@pytest.mark.parametrize("text", ["", "{", "[]", '{"nodes": "x"}'])
def test_a_broken_record_reads_as_none(text):
    pod = a_pod()
    pod["metadata"]["annotations"] = {verdicts.ANNOTATION: text}
    assert verdicts.verdicts_of(pod) is None
