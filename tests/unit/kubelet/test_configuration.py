"""What a container is given: variables, files, names, privileges and limits."""

import pytest
from support.kubelet import a_pod, container

from wherry.api.kinds import CONFIG_MAPS, SECRETS
from wherry.kubelet import identity
from wherry.kubelet.confinement import limits, security, withheld
from wherry.kubelet.environment import ConfigError, Surroundings, expand, references, variables
from wherry.kubelet.projection import Projection, safe_path
from wherry.kubelet.runtime import File, Image, Limits
from wherry.rules.images import qualified

OBJECTS = {
    (CONFIG_MAPS, "map"): {"data": {"A": "one", "B": "$(A)"}},
    (SECRETS, "secret"): {"data": {"WORD": "ZmlzaA==", "NUL": "AA=="}},
}
CAPABILITIES = {"CHOWN", "NET_ADMIN"}


def around(pod=None):
    pod = pod or a_pod(metadata={"labels": {"b": 'x"y', "a": "1"}})
    return Surroundings(pod, "node-ip", "pod-ip", {"cpu": 2000}, OBJECTS)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$(A)-$(A)", "1-1"),
        ("$$(A)", "$(A)"),
        ("$$$(A)", "$1"),
        ("$(NONE)", "$(NONE)"),
        ("$(A", "$(A"),
        ("$A $", "$A $"),
        ("$(LOOP)", "$(A)"),
    ],
)
def test_expansion(text, expected):
    assert expand(text, {"A": "1", "LOOP": "$(A)"}) == expected


def test_variables_see_those_before_them_and_env_wins():
    main = container(
        envFrom=[
            {"configMapRef": {"name": "map"}},
            {"secretRef": {"name": "none", "optional": True}},
        ],
        env=[
            {"name": "A", "value": "$(A)+$(W)"},
            {"name": "W", "valueFrom": {"secretKeyRef": {"name": "secret", "key": "WORD"}}},
            {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            {
                "name": "CPU",
                "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu", "divisor": "0"}},
            },
        ],
    )
    expected = {"A": "one+$(W)", "B": "$(A)", "W": "fish", "IP": "pod-ip", "CPU": "2"}
    assert variables(main, around()) == expected
    assert references(main) == {*OBJECTS, (SECRETS, "none")}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"configMapKeyRef": {"name": "late", "key": "A"}}, 'configmap "late" not found'),
        (
            {"secretKeyRef": {"name": "secret", "key": "K"}},
            "couldn't find key K in Secret shop/secret",
        ),
        ({"secretKeyRef": {"name": "secret", "key": "NUL"}}, "variable V contains a NUL byte"),
    ],
)
def test_a_variable_that_cannot_be_had_is_named(source, message):
    with pytest.raises(ConfigError, match=message):
        variables(container(env=[{"name": "V", "valueFrom": source}]), around())


def test_a_projection_joins_its_sources():
    sources = [
        {"secret": {"name": "secret", "items": [{"key": "WORD", "path": "a/b", "mode": 0o400}]}},
        {"downwardAPI": {"items": [{"path": "l", "fieldRef": {"fieldPath": "metadata.labels"}}]}},
        {"serviceAccountToken": {"path": "token"}},
    ]
    projection = Projection.of("projected", {"sources": sources})
    assert projection.files(around(), {"token": "t"}) == {
        "a/b": File(b"fish", 0o400),
        "l": File(b'a="1"\nb="x\\"y"'),
        "token": File(b"t"),
    }
    files = projection.files(around(a_pod(securityContext={"fsGroup": 5})), {"token": "t"})
    assert (files["a/b"].mode, files["token"].mode) == (0o440, 0o640)


@pytest.mark.parametrize(
    "path", ["", ".", "/etc/passwd", "../x", "a/../../x", "..data", "./..data/x"]
)
def test_no_path_leads_out_of_a_volume(path):
    with pytest.raises(ConfigError, match="invalid path"):
        safe_path(path)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (
            {},
            "search shop.svc.cluster.local svc.cluster.local cluster.local\n"
            "nameserver dns\noptions ndots:5\n",
        ),
        ({"dnsPolicy": "Default"}, "nameserver dns\n"),
        ({"hostNetwork": True}, "nameserver 127.0.0.11\n"),
        (
            {
                "dnsPolicy": "None",
                "dnsConfig": {"nameservers": ["x"], "options": [{"name": "a\nb"}]},
            },
            "nameserver x\noptions a b\n",
        ),
    ],
)
def test_resolv_conf_gives_the_loopback_resolver_only_to_the_host_network(spec, expected):
    assert identity.resolv_conf(a_pod(**spec), "dns", "nameserver 127.0.0.11\n") == expected


def test_hosts_has_the_full_name_and_the_aliases():
    pod = a_pod(hostname="db-0", subdomain="db", hostAliases=[{"ip": "::2", "hostnames": ["x"]}])
    lines = identity.hosts(pod, "ip", "node").splitlines()
    assert {"ip\tdb-0.db.shop.svc.cluster.local\tdb-0", "::2\tx"} <= set(lines)


@pytest.mark.parametrize(
    ("own", "image_user", "expected"),
    [
        ({}, "", {"user": "", "seccomp": "Unconfined", "groups": [7]}),
        ({"runAsUser": 0, "runAsGroup": 2}, "9", {"user": "0:2"}),
        ({"runAsGroup": 2}, "web:web", {"user": "web:2"}),
        (
            {"capabilities": {"add": ["SYS_TIME", "cap_net_admin"], "drop": ["ALL"]}},
            "",
            {"add": ["NET_ADMIN"], "drop": ["ALL"]},
        ),
        (
            {"capabilities": {"add": ["ALL"], "drop": ["CHOWN"]}},
            "",
            {"add": ["NET_ADMIN"], "drop": ["ALL"]},
        ),
        ({"privileged": True}, "", {"add": ["CHOWN", "NET_ADMIN"], "unmasked": True}),
        ({"allowPrivilegeEscalation": False}, "", {"no_new_privileges": True}),
    ],
)
def test_security(own, image_user, expected):
    pod, main = a_pod(securityContext={"fsGroup": 7}), container(securityContext=own)
    assert (
        expected.items() <= vars(security(pod, main, Image("i", image_user), CAPABILITIES)).items()
    )


def test_a_capability_that_the_node_lacks_is_named():
    main = container(securityContext={"capabilities": {"add": ["SYS_TIME", "CHOWN"]}})
    assert withheld(main, CAPABILITIES).startswith("runs without SYS_TIME,")


@pytest.mark.parametrize(
    ("own", "image_user", "message"),
    [
        ({}, "", "will run as root"),
        ({}, "00:5", "will run as root"),
        ({}, "web", "non-numeric"),
        ({"runAsUser": 0}, "5", "breaks non-root"),
    ],
)
def test_run_as_non_root(own, image_user, message):
    pod = a_pod(securityContext={"runAsNonRoot": True})
    with pytest.raises(ConfigError, match=message):
        security(pod, container(securityContext=own), Image("i", image_user), ())


@pytest.mark.parametrize(
    ("requests", "ceilings", "expected"),
    [
        ({}, {}, Limits(2, 0, 0, 1000)),
        ({"cpu": "250m", "memory": "250"}, {"cpu": "1m"}, Limits(256, 1000, 0, 750)),
        ({"cpu": "2", "memory": "64"}, {"cpu": "2", "memory": "64"}, Limits(2048, 200_000, 64, 0)),
    ],
)
def test_limits(requests, ceilings, expected):
    main = container(resources={"requests": requests, "limits": ceilings})
    assert limits(a_pod(main), main, node_memory_bytes=1000) == expected


@pytest.mark.parametrize(
    ("reference", "valid"),
    [
        ("a", True),
        ("Host.example:5000/a/b_c:1.2", True),
        ("a@sha256:" + "0" * 64, True),
        ("Upper", False),
        ("../info", False),
        ("a?b", False),
        ("a b", False),
    ],
)
def test_image_references(reference, valid):
    assert bool(qualified(reference)) == valid
