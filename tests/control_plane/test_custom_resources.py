"""Definitions and their objects, on a real etcd."""

import json
import secrets
import subprocess
from contextlib import contextmanager

import pytest
from support.access import binding, role, rule
from support.custom import (
    DEFINITIONS,
    FREE,
    INTEGER,
    STRING,
    Widgets,
    array,
    conversion_webhook,
    definition,
    struct,
    version,
)
from support.wire import Wire, another_api_server, names, refusal

from wherry.api import kinds
from wherry.api.objects import Key, condition, controlled_by, dig, holds, is_deleting
from wherry.testing.waiting import eventually

TABLE = {"accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}
ANVILS = {"kind": "Anvil", "plural": "anvils"}


@contextmanager
def widgets_on(cluster):
    with Wire(cluster.config, f"custom-{secrets.token_hex(4)}") as wire:
        wire.ok("POST", "/api/v1/namespaces", {"metadata": {"name": wire.namespace}})
        widgets = Widgets(wire)
        yield widgets
        widgets.undefine()
        wire.delete("/api/v1/namespaces/{ns}")


@pytest.fixture
def widgets(api_server):
    with widgets_on(api_server) as made:
        yield made


@pytest.fixture
def managed(control_plane):
    with widgets_on(control_plane) as made:
        made.define()
        yield made


@pytest.fixture
def webhook(widgets, tmp_path):
    with conversion_webhook(tmp_path) as server:
        widgets.define(
            version(struct(address=STRING)),
            version(struct(host=STRING, port=INTEGER), "v2", False, **selectable(".spec.host")),
            conversion=server.conversion,
        )
        yield server


def selectable(*paths):
    return {"selectableFields": [{"jsonPath": path} for path in paths]}


def seen(events, count):
    taken = (next(events) for _ in range(count))
    return [(each["type"], each["object"]["metadata"]["name"]) for each in taken]


def test_discovery_follows_a_definition(widgets):
    wire, root = widgets.wire, f"/apis/{widgets.group}"
    old = version(name="v1beta1", deprecated=True)
    hidden = version(name="v2", storage=False, served=False)
    called = {"singular": "gadget", "listKind": "Box", "shortNames": ["wd"]}
    widgets.define(old, hidden, version(storage=False), names=called)
    assert [each["version"] for each in wire.ok("GET", root)["versions"]] == ["v1", "v1beta1"]
    [found] = wire.ok("GET", f"{root}/v1")["resources"]
    assert (found["singularName"], found["shortNames"]) == ("gadget", ["wd"])
    assert widgets.get()["kind"] == "Box"
    assert refusal(wire.get(widgets.path("", "v2"))) == (404, "NotFound")
    advice = f"{widgets.group}/v1beta1 Widget is deprecated; use {widgets.group}/v1 Widget"
    assert advice in wire.get(widgets.path("", "v1beta1")).headers["warning"]

    before = wire.ok("GET", "/openapi/v3")["paths"][f"{root[1:]}/v1"]
    widgets.redefine(old, version(struct(colour=STRING), storage=False))
    after = wire.ok("GET", "/openapi/v3")["paths"][f"{root[1:]}/v1"]
    assert before != after
    assert '"colour"' in wire.get(after["serverRelativeURL"]).text

    widgets.undefine()
    assert refusal(wire.get(root)) == (404, "NotFound")
    assert f"{root[1:]}/v1" not in wire.ok("GET", "/openapi/v3")["paths"]


def test_a_name_passes_to_the_definition_that_waits_for_it(widgets):
    widgets.define(names={"shortNames": ["shared"]})
    called = {"kind": "Gadget", "plural": "gadgets", "shortNames": ["shared"]}
    wire, path = widgets.wire, f"{DEFINITIONS}/gadgets.{widgets.group}"
    wire.ok("POST", DEFINITIONS, definition(widgets.group, names=called))
    naming = eventually(lambda: condition(wire.ok("GET", path), "NamesAccepted"))
    assert (naming["status"], naming["reason"]) == ("False", "ShortNamesConflict")
    assert wire.get(f"/apis/{widgets.group}/v1/gadgets").status_code == 404
    widgets.undefine()
    eventually(lambda: holds(wire.ok("GET", path), "Established"))
    wire.ok("GET", f"/apis/{widgets.group}/v1/gadgets")
    wire.ok("DELETE", path)


def test_a_definition_never_takes_the_place_of_a_built_in_kind(widgets):
    wire, leases = widgets.wire, "/apis/coordination.k8s.io/v1/namespaces/{ns}/leases"
    wire.ok("POST", leases, {"metadata": {"name": "kept"}})
    double = definition("coordination.k8s.io", names={"kind": "Double", "plural": "leases"})
    double["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved"}
    path = f"{DEFINITIONS}/{wire.ok('POST', DEFINITIONS, double)['metadata']['name']}"
    eventually(lambda: holds(wire.ok("GET", path), "Established"))
    assert wire.ok("GET", leases)["kind"] == "LeaseList"
    wire.ok("DELETE", path)
    eventually(lambda: wire.get(path).status_code == 404)
    assert names(wire.ok("GET", leases)) == ["kept"]


def test_a_write_is_pruned_defaulted_and_checked(widgets):
    ordered = {"x-kubernetes-validations": [{"rule": "self >= oldSelf", "message": "only grows"}]}
    widgets.define(version(struct(size=INTEGER | {"default": 3} | ordered, free=FREE)))
    wire, body = widgets.wire, widgets.body("a", {"stray": 1, "free": 1})
    strict = wire.post(widgets.path(), json=body, params={"fieldValidation": "Strict"})
    assert refusal(strict) == (400, "BadRequest")
    reply = wire.post(widgets.path(), json=body)
    assert reply.json()["spec"] == {"size": 3, "free": 1}
    assert "spec.stray" in reply.headers["warning"]
    assert "only grows" in widgets.patch("a", {"spec": {"size": 2}}).json()["message"]
    assert refusal(widgets.patch("a", {"spec": {"size": "4"}})) == (422, "Invalid")
    widgets.patch("a", {"spec": {"free": True}})
    assert widgets.get("a")["spec"]["free"] is True
    strategic = {"content-type": "application/strategic-merge-patch+json"}
    assert wire.patch(widgets.path("a"), json={}, headers=strategic).status_code == 415


def test_status_and_scale_have_their_own_writers(widgets):
    scale = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.count"}
    status = struct(count=INTEGER | {"default": 0, "maximum": 5}) | {"default": {}}
    widgets.define(version(status=status, subresources={"status": {}, "scale": scale}))
    created = widgets.create("a", {"size": 1})
    assert created["status"] == {"count": 0}
    assert "f:status" not in created["metadata"]["managedFields"][0]["fieldsV1"]
    widgets.patch("a/status", {"spec": {"size": 9}, "status": {"count": 2}})
    assert refusal(widgets.patch("a/status", {"status": {"count": 6}})) == (422, "Invalid")
    assert widgets.patch("a/scale", {"spec": {"replicas": 4}}).json()["status"] == {"replicas": 2}
    now = widgets.patch("a", {"status": {"count": 5}}).json()
    assert (now["spec"], now["status"]) == ({"size": 4}, {"count": 2})
    assert now["metadata"]["generation"] == 2
    assert refusal(widgets.patch("a", {"spec": {"size": -1}})) == (422, "Invalid")


def test_appliers_share_keyed_lists_and_not_atomic_ones(widgets):
    part = struct(name=STRING, size=INTEGER) | {"required": ["name"]}
    widgets.define(version(struct(parts=array(part, "map", ["name"]), tags=array(STRING))))
    widgets.apply("ann", "a", {"parts": [{"name": "bolt", "size": 1}], "tags": ["x"]})
    shared = widgets.apply("bob", "a", {"parts": [{"name": "nut"}]}).json()
    assert [each["name"] for each in shared["spec"]["parts"]] == ["bolt", "nut"]
    assert refusal(widgets.apply("bob", "a", {"tags": ["y"]})) == (409, "Conflict")
    assert widgets.apply("ann", "a", {}).json()["spec"] == {"parts": [{"name": "nut"}]}


def test_objects_follow_a_changed_definition_and_its_watches_end(widgets):
    widgets.define(version(struct(size=INTEGER, gone=STRING)))
    widgets.create("a", {"size": 9, "gone": "x"})
    with widgets.wire.watch(widgets.path()) as events:
        assert seen(events, 1) == [("ADDED", "a")]
        widgets.wire.ok("PATCH", widgets.definition, {"metadata": {"labels": {"only": "label"}}})
        widgets.create("b", {"size": 1})
        spec = struct(size=INTEGER | {"maximum": 5}, colour=STRING | {"default": "red"})
        widgets.redefine(version(spec, **selectable(".spec.size")))
        assert [each["object"]["metadata"]["name"] for each in events] == ["b"]
    assert widgets.get("a")["spec"] == {"size": 9, "colour": "red"}
    assert names(widgets.get(fieldSelector="spec.size=9")) == ["a"]
    assert widgets.patch("a", {"spec": {"colour": "blue"}}).is_success
    assert refusal(widgets.patch("a", {"spec": {"size": 8}})) == (422, "Invalid")


def test_a_write_that_changes_nothing_moves_an_object_to_the_storage_version(widgets):
    widgets.define()
    before = widgets.create("a", {"size": 1})["metadata"]["resourceVersion"]
    changed = widgets.redefine(version(storage=False), version(name="v2"))
    assert changed["status"]["storedVersions"] == ["v1", "v2"]
    first, second = (widgets.patch("a", {}).json()["metadata"]["resourceVersion"] for _ in "12")
    assert before != first == second
    only_v2 = {"spec": {"versions": [version(name="v2")]}}
    assert refusal(widgets.wire.patch(widgets.definition, json=only_v2)) == (422, "Invalid")
    widgets.wire.ok("PATCH", f"{widgets.definition}/status", {"status": {"storedVersions": ["v2"]}})
    widgets.wire.ok("PATCH", widgets.definition, only_v2)
    assert widgets.get("a", "v2")["spec"] == {"size": 1}


def test_a_definition_waits_for_its_objects_and_says_why(widgets):
    widgets.define()
    wire = widgets.wire
    widgets.create("free", {})
    widgets.create("held", {}, finalizers=["example.com/hold"])

    def why():
        return condition(wire.ok("GET", widgets.definition), "Terminating")["message"]

    with wire.watch(widgets.path()) as events:
        seen(events, 2)
        assert is_deleting(wire.ok("DELETE", widgets.definition))
        eventually(lambda: "example.com/hold (1)" in why())
        late = wire.post(widgets.path(), json=widgets.body("late", {}))
        assert refusal(late) == (403, "Forbidden")
        widgets.patch("held", {"metadata": {"finalizers": None}})
        assert sorted(each["type"] for each in events) == ["DELETED", "DELETED", "MODIFIED"]
    assert wire.get(widgets.definition).status_code == 404
    widgets.define()
    assert widgets.get()["items"] == []


def test_a_server_that_starts_later_serves_and_follows_the_same_kinds(api_server, widgets):
    column = {"name": "Size", "type": "integer", "jsonPath": ".spec.size"}
    first = version(additionalPrinterColumns=[column], **selectable(".spec.size"))
    # In etcd these objects come before their definition, and widgets come after.
    widgets.wire.ok("POST", DEFINITIONS, definition(widgets.group, first, names=ANVILS))
    widgets.define(first)
    anvils = widgets.path().replace("widgets", "anvils")
    for size in 1, 2:
        widgets.create(f"n{size}", {"size": size})
        body = widgets.body(f"n{size}", {"size": size}) | {"kind": "Anvil"}
        eventually(lambda body=body: widgets.wire.post(anvils, json=body).is_success)
    with another_api_server(api_server) as config, Wire(config, widgets.wire.namespace) as other:
        for path in anvils, widgets.path():
            table = other.ok("GET", path, params={"fieldSelector": "spec.size=2"}, headers=TABLE)
            assert [row["cells"] for row in table["rows"]] == [["n2", 2]]
        widgets.redefine(version(struct(size=INTEGER | {"maximum": 2})))
        too_large = other.post(widgets.path(), json=widgets.body("c", {"size": 3}))
        assert refusal(too_large) == (422, "Invalid")
        Widgets(other).undefine()
    widgets.wire.ok("DELETE", f"{DEFINITIONS}/anvils.{widgets.group}")


def test_a_webhook_converts_writes_lists_and_watches(widgets, webhook):
    assert widgets.create("a", {"host": "x", "port": 1}, "v2")["spec"] == {"host": "x", "port": 1}
    widgets.create("b", {"address": "y:2"})
    webhook.batches.clear()
    assert widgets.get("a")["spec"] == {"address": "x:1"}
    listing = widgets.get("", "v2")
    assert [each["spec"]["port"] for each in listing["items"]] == [1, 2]
    assert webhook.batches == [2]

    assert names(widgets.get("", "v2", fieldSelector="spec.host=y")) == ["b"]
    since = {"resourceVersion": listing["metadata"]["resourceVersion"]}
    with widgets.wire.watch(widgets.path("", "v2"), fieldSelector="spec.host=y", **since) as events:
        for name, address in ("a", "x:3"), ("b", "y:3"), ("a", "y:4"), ("b", "z:3"):
            widgets.patch(name, {"spec": {"address": address}})
        assert seen(events, 3) == [("MODIFIED", "b"), ("ADDED", "a"), ("DELETED", "b")]


def test_appliers_conflict_across_versions(widgets, webhook):
    widgets.apply("ann", "a", {"address": "x:1"})
    wanted = {"host": "x", "port": 2}
    assert ".spec.address" in widgets.apply("bob", "a", wanted, "v2").json()["message"]
    forced = widgets.apply("bob", "a", wanted, "v2", force="true").json()
    assert [each["manager"] for each in forced["metadata"]["managedFields"]] == ["bob"]
    assert widgets.get("a")["spec"] == {"address": "x:2"}


def test_a_broken_webhook_is_named_and_cannot_keep_its_definition(widgets, webhook):
    widgets.create("a", {"address": "x:1"})
    versions = widgets.wire.ok("GET", widgets.definition)["spec"]["versions"]
    widgets.redefine(*(each | {"storage": not each["storage"]} for each in versions))
    webhook.nonsense = b"<html>"
    reply = widgets.wire.get(widgets.path("a", "v2"))
    assert reply.status_code == 500
    assert f"conversion webhook for {widgets.group}/v1, Kind=Widget failed" in reply.text
    with widgets.wire.watch(widgets.path("", "v2")) as events:
        assert [each["type"] for each in events] == ["ERROR"]
    assert widgets.get("a")["spec"] == {"address": "x:1"}
    widgets.undefine()


def test_roles_cover_custom_objects(api_server, widgets):
    widgets.define()
    wire, namespace = widgets.wire, widgets.wire.namespace
    ann = {"impersonate-user": "ann"}
    assert refusal(wire.get(widgets.path(), headers=ann)) == (403, "Forbidden")
    reader = role("reader", rule("list", "widgets", widgets.group), namespace=namespace)
    api_server.client.create(kinds.ROLES, reader)
    api_server.client.create(kinds.ROLE_BINDINGS, binding("reader", "ann", namespace, of="Role"))
    assert wire.get(widgets.path(), headers=ann).is_success
    assert wire.post(widgets.path(), json=widgets.body("a", {}), headers=ann).status_code == 403


def test_kubectl_applies_and_explains(api_server, widgets, kubectl, tmp_path):
    def run(*words, text=None):
        flags = f"--kubeconfig={api_server.kubeconfig}", f"--cache-dir={tmp_path}"
        command = [kubectl, *flags, "-n", widgets.wire.namespace, *words]
        return subprocess.run(command, input=text, check=True, capture_output=True, text=True)

    widgets.define(version(struct(size=INTEGER | {"description": "In millimetres."})))
    for size in 1, 2:
        applied = run("apply", "-f", "-", text=json.dumps(widgets.body("a", {"size": size})))
    assert (applied.stderr, widgets.get("a")["spec"]) == ("", {"size": 2})
    explained = run("explain", "widgets.spec.size", f"--api-version={widgets.group}/v1")
    assert "In millimetres." in explained.stdout


def test_garbage_is_collected_from_and_to_custom_objects(control_plane, managed):
    client, namespace = control_plane.client, managed.wire.namespace

    def config_map(name, *owners):
        metadata = {"name": name, "namespace": namespace, "ownerReferences": owners}
        return client.create(kinds.CONFIG_MAPS, {"metadata": metadata})

    child = managed.create("child", {}, ownerReferences=[controlled_by(config_map("top"))])
    config_map("bottom", controlled_by(child))
    client.delete(kinds.CONFIG_MAPS, Key(namespace, "top"))
    eventually(lambda: not client.find(kinds.CONFIG_MAPS, Key(namespace, "bottom")))
    assert managed.get()["items"] == []


def test_a_namespace_takes_its_custom_objects_with_it(managed):
    managed.create("a", {})
    managed.wire.ok("DELETE", "/api/v1/namespaces/{ns}")
    eventually(lambda: managed.wire.get("/api/v1/namespaces/{ns}").status_code == 404)
    assert managed.wire.ok("GET", f"/apis/{managed.group}/v1/widgets")["items"] == []


def test_a_quota_counts_custom_objects(managed):
    wire, count = managed.wire, f"count/widgets.{managed.group}"
    quotas = "/api/v1/namespaces/{ns}/resourcequotas"
    wire.ok("POST", quotas, {"metadata": {"name": "few"}, "spec": {"hard": {count: "1"}}})
    eventually(lambda: dig(wire.ok("GET", f"{quotas}/few"), "status.used") == {count: "0"})
    managed.create("a", {})
    assert "exceeded quota" in wire.post(managed.path(), json=managed.body("b", {})).text
    wire.ok("DELETE", managed.path("a"))
    eventually(lambda: wire.post(managed.path(), json=managed.body("b", {})).is_success)
