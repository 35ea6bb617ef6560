"""The decisions behind `--ha`, an outside etcd and `wherry status`."""

from dataclasses import replace
from pathlib import Path

import pytest

from wherry.apiserver.etcd.survey import Condition
from wherry.apiserver.store.upkeep import to_defragment
from wherry.cluster import layout, outside_etcd
from wherry.cluster.choices import Choices, settle
from wherry.cluster.definition import components, container_name
from wherry.cluster.diagnosis import Facts, diagnose, verdict
from wherry.cluster.home import Home
from wherry.cluster.probes import Member
from wherry.cluster.routing import Health, in_order_of_choice, to_desert
from wherry.cluster.settings import Settings, with_node
from wherry.failure import Failure

HA = replace(settle("demo", Choices(nodes=1, ha=True), None), network="10.201")
FILES = outside_etcd.Paths(Path("ca"), Path("crt"), Path("key"))
OUTSIDE = {"etcd_servers": ["https://etcd.example:2379"], "etcd_files": FILES}
MIB = 1 << 20


def test_replicas_share_no_name_address_or_volume_and_only_the_gateway_has_the_port():
    containers = {each: layout.container(HA, each) for each in components(HA)}
    names = [each.name.removeprefix("demo-") for each in containers.values()]
    assert " ".join(names) == (
        "etcd-1 etcd-2 etcd-3 apiserver-1 apiserver-2 gateway-1 controllers-1 controllers-2 "
        "scheduler-1 scheduler-2 cloud-1 node-1"
    )
    addresses = [at for each in containers.values() for at in each.networks.values() if at]
    volumes = [volume for each in containers.values() for volume in each.volumes]
    assert len({*addresses, *volumes}) == len(addresses) + len(volumes)
    assert [name for name, each in containers.items() if "6443/tcp" in each.ports] == ["gateway"]
    on_store = {HA.role(name) for name, each in containers.items() if "store" in each.networks}
    assert on_store == {"etcd", "apiserver"}


@pytest.mark.parametrize("name", ["etcd-2", "gateway"])
def test_a_replicas_name_stays_free_for_the_nodes_of_a_plain_cluster(name):
    plain = Settings("demo", with_node(Settings("demo"), name))
    assert container_name(plain, name) == f"demo-{name}"
    assert f"--name={name}" in layout.container(plain, name).command
    assert not layout.container(plain, name).ports
    with pytest.raises(Failure, match="kept for a part"):
        with_node(HA, name)


@pytest.mark.parametrize(
    ("choices", "existing", "complaint"),
    [
        ({"ha": True}, Settings("demo"), "made without --ha"),
        ({"etcd_quota_mib": -1}, None, "--etcd-quota takes"),
        (OUTSIDE, Settings("demo"), "an etcd of its own"),
        ({"etcd_files": FILES}, None, "name it with --etcd-servers"),
        ({"etcd_servers": OUTSIDE["etcd_servers"]}, None, "needs all of"),
        ({**OUTSIDE, "offline": True}, None, "cannot reach"),
        ({**OUTSIDE, "etcd_quota_mib": 64}, None, "Wherry's own etcd"),
        ({**OUTSIDE, "etcd_servers": ["http://etcd.example:2379"]}, None, "takes URLs"),
        ({**OUTSIDE, "etcd_servers": ["https://etcd.example:port"]}, None, "takes URLs"),
        ({**OUTSIDE, "etcd_servers": ["https://127.0.0.1:2379"]}, None, "that container itself"),
    ],
)
def test_flags_that_cannot_work_are_refused(choices, existing, complaint):
    with pytest.raises(Failure, match=complaint):
        settle("demo", Choices(**choices), existing)


@pytest.mark.parametrize(("content", "complaint"), [(None, "cannot read"), ("junk", "as PEM")])
def test_an_outside_etcds_files_are_checked(tmp_path, content, complaint):
    path = tmp_path / "file"
    if content:
        path.write_text(content)
    with pytest.raises(Failure, match=complaint):
        outside_etcd.keep_files(Home(tmp_path), HA, outside_etcd.Paths(path, path, path))


def heard(story):
    """One letter for each quarter of a second: ready, not ready, or silent."""
    health = Health()
    for tick, letter in enumerate(story):
        if letter != ".":
            health = health.after_answer(letter == "R", tick / 4)
    return health


@pytest.mark.parametrize(
    ("a", "b", "first", "deserted"),
    [
        pytest.param("RRRRRRRRRR", "RRRRRRRRRR", "b", [], id="the less busy one"),
        pytest.param("RRRRRRRRRR", "RRRRR.....", "a", [], id="a short silence"),
        pytest.param("RRRRRRRRRR", "RRR.......", "a", ["b"], id="paused"),
        pytest.param("RRRRRRRRRR", "RRRnnnnnnn", "a", ["b"], id="cut off from etcd"),
        pytest.param("Rnnnnnnnnn", "R.........", "a", [], id="no quorum"),
        pytest.param("RnnnnnnnRR", "Rnnnnnnnnn", "a", [], id="one recovers a little sooner"),
        pytest.param("R........R", "R.........", "a", [], id="the gateway itself was paused"),
    ],
)
def test_routing(a, b, first, deserted):
    servers = {"a": heard(a), "b": heard(b)}
    assert in_order_of_choice(servers, {"a": 5, "b": 1}, (len(a) - 1) / 4)[0] == first
    assert to_desert(servers) == deserted


TIDY = Condition(size_bytes=100 * MIB, used_bytes=90 * MIB)
WASTEFUL = Condition(size_bytes=100 * MIB, used_bytes=10 * MIB)
LARGE = Condition(size_bytes=900 * MIB, used_bytes=300 * MIB)
AWAY = Condition("no answer")


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        pytest.param([TIDY, Condition(size_bytes=9 * MIB), TIDY], "", id="little to gain"),
        pytest.param([replace(WASTEFUL, leader=True), TIDY, WASTEFUL], "ca", id="the leader last"),
        pytest.param([WASTEFUL], "a", id="a small one, alone"),
        pytest.param([LARGE], "", id="not if all would wait long"),
        pytest.param([LARGE, TIDY, TIDY], "a", id="a large one, beside others"),
        pytest.param([replace(LARGE, full=True)], "a", id="a large one, when full"),
        pytest.param([WASTEFUL, WASTEFUL, AWAY], "", id="not while the quorum needs it"),
        pytest.param([replace(TIDY, full=True), TIDY, AWAY], "ab", id="all there are, when full"),
    ],
)
def test_which_members_are_defragmented(members, expected):
    named = dict(zip("abc"[: len(members)], members, strict=True))
    assert "".join(to_defragment(named)) == expected


def facts(states=(), troubled=(), member=(), **more):
    members = [
        Member(name, "no answer" if name in troubled else "", **dict(member))
        for name in HA.replicas("etcd")
    ]
    return Facts(dict.fromkeys(components(HA), "running") | dict(states), members, **more)


@pytest.mark.parametrize(
    ("found", "health", "expected"),
    [
        (facts(), "healthy", []),
        (facts({"etcd-2": "paused"}, ["etcd-2"]), "degraded", [("etcd-2 is paused", "start")]),
        (facts(troubled=["etcd-3"]), "degraded", [("does not serve", "--component etcd-3")]),
        (facts(member={"full": True}), "degraded", [("is full", "--etcd-quota")]),
        (facts(member={"used_bytes": 2000 * MIB}), "degraded", [("nearly full", "Delete")]),
        (facts(unready_servers=["apiserver-2"]), "degraded", [("not ready", "apiserver-2")]),
        (facts(leaders={"scheduler": None}), "degraded", [("scheduler leads", "election")]),
        (facts({"gateway": "stopped"}, api_trouble="refused"), "down", [("gateway is", "start")]),
        (
            facts({"node-1": "partitioned"}, node_troubles={"node-1": "silent"}),
            "degraded",
            [("node-1 is partitioned", "wherry node heal node-1")],
        ),
        (
            facts({"etcd": "stopped", "etcd-2": "stopped"}, HA.replicas("etcd"), api_trouble="503"),
            "down",
            [("etcd is", "start"), ("etcd-2 is", "start"), ("no quorum", "Pods and Services")],
        ),
        (
            facts(dict.fromkeys(components(HA), "stopped"), api_trouble="stopped"),
            "down",
            [("the cluster is stopped", "wherry start --name demo")],
        ),
    ],
)
def test_each_fault_is_named_once_with_its_remedy(found, health, expected):
    problems = diagnose(HA, found)
    assert verdict(found, problems) == health
    for problem, (what, remedy) in zip(problems, expected, strict=True):
        assert what in problem.what
        assert remedy in problem.remedy
