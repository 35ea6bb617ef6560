"""From pods and hand-made Endpoints to slices."""

import itertools
import random

import pytest
from support.kind_samples import edited
from support.services import HTTP, a_service, an_ingress, cache_of, rule
from support.workloads import a_pod, stored

from wherry.api.objects import Key, clone, name_of
from wherry.controllers.services import legacy, slices
from wherry.controllers.services.ingress_status import problems
from wherry.controllers.services.members import Members, member
from wherry.controllers.services.publisher import is_left_over
from wherry.controllers.services.sources import wanted_slices
from wherry.rules.fencing import FENCE, FENCED_BOOT_ANNOTATION

WEB = a_service(selector={"app": "web"})
NODE = stored("Node", "n", namespace="") | {"spec": {}}
FENCED = edited(NODE, {"spec.taints": [FENCE]})
FENCED["metadata"]["annotations"] = {FENCED_BOOT_ANNOTATION: "1"}
DELETING = {"deletionTimestamp": "2030-01-01T00:00:00Z"}
NAMES = itertools.count()


def running(number, port=8080, **options):
    pod = a_pod(f"pod-{number}", **options)
    pod["status"]["podIP"] = f"10.244.{number // 250}.{number % 250}"
    pod["spec"]["containers"] = [
        {"ports": [{"name": "main", "containerPort": port, "protocol": "TCP"}]}
    ]
    return pod


def settled(pods, existing, service=WEB):
    """The slices after the plan is carried out, and how many writes that took."""
    members = [member(service, pod, NODE) for pod in pods]
    todo = slices.plan(wanted_slices(service, members, None), existing)
    after = {name_of(each): each for each in existing if each not in todo.delete}
    for each in map(clone, (*todo.create, *todo.update)):
        after[each["metadata"].setdefault("name", f"web-{next(NAMES)}")] = each
    return list(after.values()), len(todo.create) + len(todo.update) + len(todo.delete)


@pytest.mark.parametrize(
    ("options", "node", "regardless", "expected"),
    [
        pytest.param({}, NODE, False, {"ready", "serving"}, id="ready"),
        pytest.param({"ready": None}, NODE, False, set(), id="not ready"),
        pytest.param(DELETING, NODE, False, {"serving", "terminating"}, id="withdrawn at deletion"),
        pytest.param({"ready": None}, NODE, True, {"ready"}, id="published though not ready"),
        pytest.param({}, FENCED, True, set(), id="its node is fenced"),
        pytest.param({}, None, False, set(), id="its node is gone"),
    ],
)
def test_conditions(options, node, regardless, expected):
    service = edited(WEB, {"spec.publishNotReadyAddresses": regardless})
    conditions = member(service, running(1, **options), node).endpoint["conditions"]
    assert {name for name, holds in conditions.items() if holds} == expected


def test_a_pod_needs_an_address_to_be_listed_and_the_subdomain_to_be_named():
    assert member(WEB, a_pod("new"), NODE) is None
    assert member(WEB, running(1, phase="Succeeded"), NODE) is None
    for subdomain, expected in ("web", "first"), ("other", None):
        pod = edited(running(1), {"spec.hostname": "first", "spec.subdomain": subdomain})
        assert member(WEB, pod, NODE).endpoint.get("hostname") == expected


def test_members_wake_only_the_services_that_a_change_touches():
    woken, nodes, pods = [], cache_of(NODE), cache_of(running(1))
    services = cache_of(WEB, a_service("db", selector={"app": "db"}))
    members = Members(services, pods, nodes, lambda key: woken.append(key.name))
    for cache, thing, expected in [
        (pods, running(1, annotations={"a": "b"}), []),
        (nodes, edited(NODE, {"spec.unschedulable": True}), []),
        (nodes, FENCED, ["web"]),
        (pods, running(1, labels={"app": "db"}), ["db", "web"]),
        (services, a_service("db", selector={"app": "db", "absent": "x"}), []),
    ]:
        woken.clear()
        cache.put(thing)
        assert sorted(woken) == expected
    assert not members.of(Key("ns", "web"))
    assert not members.of(Key("ns", "db"))


def test_one_pods_change_is_one_write():
    pods = [running(n) for n in range(250)]
    existing, writes = settled(pods, settled([], [])[0])
    assert (sorted(len(each["endpoints"]) for each in existing), writes) == ([50, 100, 100], 3)
    for changed in pods[1:], [*pods, running(300)], [running(300), *pods[1:]]:
        assert settled(changed, existing)[1] == 1
    (placeholder,) = settled([], existing)[0]
    assert placeholder["endpoints"] is None


@pytest.mark.parametrize("seed", range(5))
def test_each_pod_is_in_one_slice_with_its_own_port_and_then_nothing_is_written(seed):
    dice, existing = random.Random(seed), []
    service = edited(WEB, {"spec.ports": [HTTP | {"targetPort": "main"}]})
    for _ in range(6):
        ports = {n: dice.choice([1, 2]) for n in dice.sample(range(400), dice.randrange(1, 300))}
        pods = [running(number, port) for number, port in ports.items()]
        existing, _ = settled(pods, existing, service)
        listed = [
            (each["targetRef"]["name"], part["ports"][0]["port"])
            for part in existing
            for each in part["endpoints"]
        ]
        assert sorted(listed) == sorted((f"pod-{n}", port) for n, port in ports.items())
        assert max(len(part["endpoints"]) for part in existing) <= 100
        assert settled(pods, existing, service)[1] == 0


def test_endpoints_leave_out_the_terminating_and_are_cut_at_the_unready():
    pods = [running(0, ready=None), running(1, **DELETING), running(2)]
    members = [member(WEB, pod, NODE) for pod in pods]
    made = legacy.plan(WEB, members, None)
    (subset,) = made["subsets"]
    assert [each["ip"] for each in subset["addresses"]] == ["10.244.0.2"]
    assert [each["ip"] for each in subset["notReadyAddresses"]] == ["10.244.0.0"]
    assert legacy.plan(WEB, members[::-1], clone(made)) is None
    many = legacy.plan(
        WEB, [*members, *(member(WEB, running(n), NODE) for n in range(3, 1002))], made
    )
    assert many["metadata"]["annotations"] == {legacy.OVER_CAPACITY: "truncated"}
    assert "notReadyAddresses" not in many["subsets"][0]


def test_hand_made_endpoints_are_mirrored_by_family_and_outlive_only_an_earlier_service():
    subset = {"addresses": [{"ip": "010.0.0.1"}], "notReadyAddresses": [{"ip": "fd00:0::1"}]}
    endpoints = stored("Endpoints", "web", resourceVersion="5") | {"subsets": [subset]}
    made = slices.plan(wanted_slices(a_service(), [], endpoints), []).create
    assert {each["addressType"]: each["endpoints"] for each in made} == {
        "IPv4": [{"addresses": ["10.0.0.1"], "conditions": {"ready": True}}],
        "IPv6": [{"addresses": ["fd00::1"], "conditions": {"ready": False}}],
    }
    assert [is_left_over(endpoints, None, at) for at in (0, 4, 6)] == [False, False, True]
    endpoints["metadata"]["labels"] = {"endpointslice.kubernetes.io/skip-mirror": "true"}
    assert not slices.plan(wanted_slices(a_service(), [], endpoints), []).create


def test_what_is_wrong_with_an_ingress():
    old = an_ingress("old", rule("a.test", "web"))
    new = an_ingress("new", rule("a.test", "web", port=81), born=1)
    find = cache_of(WEB).get
    assert list(problems(old, find, lambda _: [old, new])) == []
    assert [message for _, message in problems(new, find, lambda _: [old, new])] == [
        "Requests get 503: the Service ns/web has no TCP port 81",
        'The Prefix path "/" of a.test is served by the older Ingress ns/old',
    ]
