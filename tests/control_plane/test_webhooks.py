"""Admission webhooks, against a real TLS server that does what each test tells it to."""

import json
import threading
from contextlib import closing
from functools import partial

import pytest
from support.extension_server import add, answer
from support.kubelet import container
from support.webhooks import MUTATING, VALIDATING, Webhooks, rule, serving
from support.wire import Wire, another_api_server, config_map, refusal

from wherry.api import kinds
from wherry.api.objects import Key, key_of
from wherry.cluster.ports import free_ports
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

MAPS, PODS = "/api/v1/namespaces/{ns}/configmaps", "/api/v1/namespaces/{ns}/pods"
POD = {"metadata": {"name": "web"}, "spec": {"containers": [container()]}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("webhook"), "127.0.0.1") as server:
        yield server


@pytest.fixture
def hooks(api_server, server):
    client = api_server.client
    with scratch_namespace(client) as name, closing(Webhooks(client, server, name)) as hooks:
        yield hooks


@pytest.fixture
def wire(api_server, hooks):
    with Wire(api_server.config, hooks.namespace) as wire:
        yield wire


def patching(*steps):
    return partial(answer, patch=list(steps))


def deny(review, **status):
    return answer(review, allowed=False, status=status)


def test_mutation_goes_in_order_and_validation_sees_the_result(hooks, wire):
    hooks.add(VALIDATING, "check", partial(answer, warnings=["mind\r\nthe gap"]))
    hooks.add(MUTATING, "first", patching(add("/data/a", "1"), add("/nonsense", 1)))
    hooks.add(MUTATING, "second", patching({"op": "copy", "from": "/data/a", "path": "/data/b"}))
    reply = wire.post(MAPS, json=config_map("one"), params={"fieldManager": "me"})
    assert reply.json()["data"] == {"key": "one", "a": "1", "b": "1"}
    assert "nonsense" not in reply.json()
    assert reply.headers["warning"] == '299 - "mind  the gap"'
    assert hooks.names == ["first", "second", "check"]
    request = hooks.last
    assert request["object"]["data"] == reply.json()["data"]
    assert request["object"]["metadata"]["uid"] == reply.json()["metadata"]["uid"]
    assert request["kind"] == {"group": "", "version": "v1", "kind": "ConfigMap"}
    assert (request["name"], request["namespace"]) == ("one", hooks.namespace)
    assert (request["oldObject"], request["dryRun"]) == (None, False)
    assert request["userInfo"]["username"] == "wherry:admin"
    assert request["options"]["fieldManager"] == "me"


@pytest.mark.parametrize(
    ("status", "code", "ending"),
    [
        ({}, 400, " without explanation"),
        ({"message": "no", "code": 403, "reason": "Forbidden"}, 403, ": no"),
        ({"reason": "TooRed", "code": 200}, 400, ": TooRed"),
        ({"message": "no", "code": 99999}, 400, ": no"),
    ],
)
def test_a_denial_holds_whatever_the_failure_policy(hooks, wire, status, code, ending):
    hooks.add(VALIDATING, "no", partial(deny, **status), failurePolicy="Ignore")
    reply = wire.post(MAPS, json=config_map("one"))
    assert refusal(reply) == (code, status.get("reason", ""))
    assert (
        reply.json()["message"] == f'admission webhook "no.wherry.test" denied the request{ending}'
    )
    assert wire.get(f"{MAPS}/one").status_code == 404


@pytest.mark.parametrize(
    ("behave", "why"),
    [
        (lambda _: None, "it hung up"),
        (lambda _: (500, b"out of rope"), 'an error on the server ("out of rope")'),
        (lambda _: (404, b""), "the server could not find the requested resource"),
        (lambda _: b"<html>\xff", "json parse error"),
        (lambda _: b"[" * 100_000, "json parse error"),
        (lambda _: b" " * (9 << 20), "its reply is larger than"),
        (lambda _: {}, "webhook response was absent"),
        (lambda review: {**answer(review), "kind": "Pod"}, "expected webhook response of"),
        (partial(answer, uid="other"), "expected response.uid="),
        (partial(answer, allowed="yes"), "received invalid webhook response"),
        (partial(answer, patchType="JSONPatch"), "response.patchType but not response.patch"),
        (
            partial(answer, patch=[add("/a", 1)], patchType="Merge"),
            'unsupported patch type "Merge"',
        ),
        (partial(answer, patch={"a": 1}), "must be an array"),
        (patching(add("/data/a", "1"), add("/no/where", 1)), "its patch cannot be applied"),
        (patching(add("/data/a", 5)), "its patch cannot be applied"),
        (patching(add("/kind", "Secret")), "no ConfigMap"),
        (patching(add("", [])), "no ConfigMap"),
    ],
)
def test_nonsense_is_named_and_obeys_the_failure_policy(hooks, wire, behave, why):
    configuration = hooks.add(MUTATING, "odd", behave)
    reply = wire.post(MAPS, json=config_map("one"))
    assert refusal(reply) == (500, "InternalError")
    message = reply.json()["message"]
    assert message.startswith('Internal error occurred: failed calling webhook "odd.wherry.test": ')
    assert why in message
    configuration["webhooks"][0]["failurePolicy"] = "Ignore"
    hooks.client.replace(MUTATING, configuration)
    assert wire.ok("POST", MAPS, config_map("one"))["data"] == {"key": "one"}


@pytest.mark.parametrize(
    ("config", "why"),
    [
        ({"url": "https://127.0.0.1:{closed}"}, "connect: connection refused"),
        ({"url": "https://localhost:{open}"}, "x509: Hostname mismatch"),
        ({"url": "https://127.0.0.1:{open}", "caBundle": None}, "failed to verify certificate"),
        ({"url": "https://127.0.0.1:{open}", "caBundle": "Cg=="}, "unable to load root"),
        ({"url": None, "service": {"namespace": "a", "name": "b"}}, 'service "b" not found'),
    ],
)
def test_a_webhook_that_cannot_be_reached_is_named(hooks, wire, config, why):
    configuration = hooks.add(VALIDATING, "far")
    ports = {"closed": free_ports(1)[0], "open": hooks.server.server_port}
    url = config["url"] and config["url"].format(**ports)
    configuration["webhooks"][0]["clientConfig"] |= {**config, "url": url}
    hooks.client.replace(VALIDATING, configuration)
    message = wire.post(MAPS, json=config_map("one")).json()["message"]
    assert 'failed calling webhook "far.wherry.test": failed to call webhook: Post "' in message
    assert why in message


def test_a_slow_webhook_runs_out_of_time(hooks, wire):
    hooks.add(VALIDATING, "slow", lambda _: hooks.server.released.wait(), timeoutSeconds=1)
    message = wire.post(MAPS, json=config_map("one")).json()["message"]
    assert message.endswith('/slow?timeout=1s": context deadline exceeded')


def test_validating_webhooks_are_asked_at_once(hooks, wire):
    together = threading.Barrier(3, timeout=20)
    for name in "abc":
        hooks.add(VALIDATING, name, lambda r: [together.wait(), answer(r)][1], timeoutSeconds=30)
    wire.ok("POST", MAPS, config_map("one"))


def test_a_broken_webhook_for_everything_blocks_neither_a_start_nor_its_removal(api_server, hooks):
    everything = rule("*/*", "*", "*")
    installed = [
        (kind, hooks.add(kind, "all", lambda _: None, everything, namespaceSelector={}))
        for kind in (MUTATING, VALIDATING)
    ]
    with another_api_server(api_server) as config, Wire(config, hooks.namespace) as wire:
        assert wire.post(MAPS, json=config_map("one")).status_code == 500
        for kind, thing in installed:
            wire.ok("DELETE", f"{kind.root}/{kind.plural}/{key_of(thing).name}")
        wire.ok("POST", MAPS, config_map("one"))


def test_a_connection_is_used_again(hooks, wire):
    hooks.add(VALIDATING, "check")
    wire.ok("POST", MAPS, config_map("first"))
    before = hooks.server.connections
    for name in "abc":
        wire.ok("POST", MAPS, config_map(name))
    assert (len(hooks.asked), hooks.server.connections) == (4, before)


def test_a_connection_that_was_closed_while_idle_is_no_failure(hooks, wire):
    hooks.add(VALIDATING, "curt")
    for name in "abc":
        wire.ok("POST", MAPS, config_map(name))
    assert len(hooks.asked) == 3


def test_the_audit_log_names_who_mutated_and_who_failed_open(api_server, hooks, tmp_path):
    notes = {"why": "because", "not a name": "dropped"}
    hooks.add(MUTATING, "a", partial(answer, patch=[add("/data/a", "1")], auditAnnotations=notes))
    hooks.add(VALIDATING, "b", lambda _: None, failurePolicy="Ignore")
    log = tmp_path / "audit.log"
    with (
        another_api_server(api_server, f"--audit-log={log}") as config,
        Wire(config, hooks.namespace) as wire,
    ):
        wire.ok("POST", MAPS, config_map("one"))
        [line] = eventually(lambda: [x for x in log.read_text().splitlines() if "configmaps" in x])
    noted = json.loads(line)["annotations"]
    assert [key for key in noted if key.startswith("a.wherry.test")] == ["a.wherry.test/why"]
    assert json.loads(noted["mutation.webhook.admission.k8s.io/round_0_index_0"])["mutated"]
    assert (
        noted["failed-open.validating.webhook.admission.k8s.io/round_0_index_0"] == "b.wherry.test"
    )


def test_an_added_container_gets_defaults_and_a_token_and_is_shown_to_who_asks_again(hooks, wire):
    hooks.add(MUTATING, "again", answer, rule("pods"), reinvocationPolicy="IfNeeded")
    hooks.add(MUTATING, "inject", patching(add("/spec/containers/-", container("b"))), rule("pods"))
    added = wire.ok("POST", PODS, POD)["spec"]["containers"][1]
    assert added["terminationMessagePolicy"] == "File"
    assert added["volumeMounts"][0]["name"].startswith("kube-api-access-")
    assert hooks.names == ["again", "inject", "again"]
    assert hooks.last["object"]["spec"]["containers"][1] == added


def test_nobody_is_asked_again_about_an_object_that_they_have_seen(hooks, wire):
    hooks.add(MUTATING, "a", patching(add("/data/a", "1")), reinvocationPolicy="IfNeeded")
    hooks.add(MUTATING, "b", patching(add("/data/a", "1")), reinvocationPolicy="IfNeeded")
    wire.ok("POST", MAPS, config_map("one"))
    assert hooks.names == ["a", "b"]


@pytest.mark.parametrize(
    ("step", "name"),
    [
        (add("/data/a", "1"), "gen-"),
        (add("/metadata/name", "chosen"), "chosen"),
        (add("/metadata/generateName", "other-"), "other-"),
    ],
)
def test_a_name_is_generated_only_after_mutation(hooks, wire, step, name):
    hooks.add(MUTATING, "name", patching(step))
    hooks.add(VALIDATING, "check")
    made = wire.ok("POST", MAPS, {"metadata": {"generateName": "gen-"}, "data": {"k": "v"}})
    assert made["metadata"]["name"].startswith(name)
    assert wire.ok("GET", f"{MAPS}/{made['metadata']['name']}") == made
    [(_, mutated), (_, validated)] = hooks.asked
    assert not {"name", "uid"} & mutated["object"]["metadata"].keys()
    assert ("name" in mutated, validated["name"]) == (False, made["metadata"]["name"])


@pytest.mark.parametrize(
    ("step", "code"),
    [
        (add("/metadata/name", "other"), 400),
        (add("/metadata/namespace", "default"), 400),
        (add("/metadata/uid", "other"), 422),
        (add("/metadata/deletionTimestamp", "2030-01-01T00:00:00Z"), 422),
        (add("/spec/nodeName", "node-1"), 422),
        (add("/status/phase", "Failed"), 200),
        (add("/metadata/managedFields", [{"manager": "x"}]), 200),
        ({"op": "remove", "path": "/metadata/resourceVersion"}, 200),
    ],
)
def test_a_webhook_cannot_change_what_a_client_cannot(hooks, wire, step, code):
    pod = wire.ok("POST", PODS, POD)
    hooks.add(MUTATING, "bold", patching(step), rule("pods", "UPDATE"))
    assert wire.put(f"{PODS}/web", json=pod).status_code == code
    assert wire.ok("GET", f"{PODS}/web") == pod


def test_selectors_and_conditions_narrow_what_is_asked(hooks, wire):
    writes = rule(operations="CREATE UPDATE")
    hooks.add(VALIDATING, "label", answer, writes, objectSelector={"matchLabels": {"a": "1"}})
    hooks.add(VALIDATING, "where", answer, writes, namespaceSelector={"matchLabels": {"no": "no"}})
    conditions = [{"name": "two", "expression": "object.data.key == 'two'"}]
    hooks.add(VALIDATING, "when", answer, writes, matchConditions=conditions)
    wire.ok("POST", MAPS, config_map("plain"))
    wire.ok("POST", MAPS, config_map("marked", labels={"a": "1"}))
    wire.ok("PUT", f"{MAPS}/marked", config_map("marked"))
    wire.ok("PUT", f"{MAPS}/marked", config_map("marked", "two"))
    assert hooks.names == ["label", "label", "when"]
    reply = wire.post(MAPS, json={"metadata": {"name": "no-data"}})
    assert refusal(reply) == (403, "Forbidden")
    assert "when.wherry.test" in reply.json()["message"]


def test_a_dry_run_says_so_in_the_version_that_the_webhook_prefers(hooks, wire):
    def old_style(review):
        assert review["apiVersion"] == "admission.k8s.io/v1beta1"
        return {
            "response": {
                "allowed": True,
                "patch": answer(review, [add("/data/a", "1")])["response"]["patch"],
            }
        }

    hooks.add(MUTATING, "old", old_style, admissionReviewVersions=["v9", "v1beta1", "v1"])
    assert wire.ok("POST", f"{MAPS}?dryRun=All", config_map("one"))["data"]["a"] == "1"
    assert (hooks.last["dryRun"], hooks.last["options"]["dryRun"]) == (True, ["All"])
    assert wire.get(f"{MAPS}/one").status_code == 404


@pytest.mark.parametrize("path", [MAPS, f"{MAPS}/one"])
def test_a_delete_shows_the_old_object_and_the_options(hooks, wire, path):
    made = wire.ok("POST", MAPS, config_map("one"))
    hooks.add(VALIDATING, "keep", deny, rule(operations="DELETE"))
    assert wire.delete(path, params={"propagationPolicy": "Orphan"}).status_code == 400
    assert (hooks.last["object"], hooks.last["oldObject"]) == (None, made)
    assert hooks.last["options"]["propagationPolicy"] == "Orphan"
    assert wire.ok("GET", f"{MAPS}/one") == made


def test_a_write_to_scale_is_shown_and_patched_as_a_scale(hooks, wire):
    path, labels = "/apis/apps/v1/namespaces/{ns}/deployments", {"app": "web"}
    template = {"metadata": {"labels": labels}, "spec": POD["spec"]}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    wire.ok("POST", path, {"metadata": {"name": "web"}, "spec": spec})
    hooks.add(VALIDATING, "whole", deny, rule("deployments", "*", "apps"))
    hooks.add(MUTATING, "cap", patching(add("/spec/replicas", 3)), rule("*/scale", "*", "apps"))
    assert wire.ok("PATCH", f"{path}/web/scale", {"spec": {"replicas": 9}})["spec"]["replicas"] == 3
    assert hooks.last["kind"] == {"group": "autoscaling", "version": "v1", "kind": "Scale"}
    assert [hooks.last[key]["spec"]["replicas"] for key in ("oldObject", "object")] == [1, 9]
    assert wire.ok("GET", f"{path}/web")["spec"]["replicas"] == 3


def test_bindings_and_evictions_are_shown_as_what_they_are(hooks, wire):
    wire.ok("POST", PODS, POD)
    hooks.add(MUTATING, "move", patching(add("/target/name", "node-2")), rule("pods/binding"))
    hooks.add(VALIDATING, "stay", partial(deny, code=429), rule("pods/eviction"))
    wire.ok("POST", f"{PODS}/web/binding", {"target": {"name": "node-1"}})
    assert wire.post(f"{PODS}/web/eviction", json={}).status_code == 429
    assert [request["kind"]["kind"] for _, request in hooks.asked] == ["Binding", "Eviction"]
    assert wire.ok("GET", f"{PODS}/web")["spec"]["nodeName"] == "node-2"


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("exec?command=ls&command=-l&tty=1", {"command": ["ls", "-l"], "tty": True}),
        ("attach?container=main&stdin=true", {"container": "main", "stdin": True}),
        ("portforward?ports=80,81", {"ports": [80, 81]}),
        ("proxy/a/b", {"path": "/a/b"}),
    ],
)
def test_a_connection_to_a_pod_can_be_denied(hooks, wire, path, options):
    wire.ok("POST", PODS, POD)
    hooks.add(VALIDATING, "shut", partial(deny, code=403), rule("pods/*", "CONNECT"))
    assert wire.get(f"{PODS}/web/{path}").status_code == 403
    assert hooks.last["object"].items() >= options.items()
    assert wire.get(f"{PODS}/web/log").is_success


def test_a_connections_options_can_be_changed(hooks, wire):
    wire.ok("POST", PODS, POD)
    hooks.add(MUTATING, "aim", patching(add("/container", "other")), rule("pods/exec", "CONNECT"))
    assert "container other is not valid" in wire.get(f"{PODS}/web/exec?command=ls").text


def test_a_webhook_for_another_version_sees_and_patches_that_one(hooks, wire):
    path = "/apis/autoscaling/v2/namespaces/{ns}/horizontalpodautoscalers"
    of_v1 = rule("horizontalpodautoscalers", group="autoscaling", version="v1")
    hooks.add(VALIDATING, "exact", deny, of_v1, matchPolicy="Exact")
    hooks.add(MUTATING, "v1", patching(add("/spec/targetCPUUtilizationPercentage", 33)), of_v1)
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 2}
    made = wire.ok("POST", path, {"metadata": {"name": "web"}, "spec": spec})
    assert made["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"] == 33
    assert [hooks.last[key]["version"] for key in ("kind", "requestKind")] == ["v1", "v2"]


def test_a_patched_custom_object_is_pruned_and_defaulted_in_the_webhooks_version(hooks, wire):
    group, number = f"{hooks.namespace}.wherry.test", {"type": "integer", "default": 2}
    spec = {"type": "object", "properties": {"oars": number, "sails": number}}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    versions = [
        {"name": name, "served": True, "storage": name == "v1", "schema": schema}
        for name in ("v1", "v2")
    ]
    names = {"plural": "boats", "kind": "Boat"}
    definition = {"group": group, "names": names, "scope": "Namespaced", "versions": versions}
    key, path = Key("", f"boats.{group}"), f"/apis/{group}/v1/namespaces/{{ns}}/boats"
    kind = kinds.CUSTOM_RESOURCE_DEFINITIONS
    hooks.client.create(kind, {"metadata": {"name": key.name}, "spec": definition})
    try:
        eventually(lambda: wire.get(path).is_success)
        local = eventually(lambda: hooks.client.get(kinds.API_SERVICES, Key("", f"v2.{group}")))
        assert "service" not in local["spec"]
        step = add("/spec", {"oars": 4, "wings": 1})
        hooks.add(MUTATING, "rig", patching(step), rule("boats", group=group, version="v2"))
        made = wire.ok(
            "POST", path, {"apiVersion": f"{group}/v1", "kind": "Boat", "metadata": {"name": "a"}}
        )
        assert (made["apiVersion"], made["spec"]) == (f"{group}/v1", {"oars": 4, "sails": 2})
        assert hooks.last["object"]["apiVersion"] == f"{group}/v2"
    finally:
        hooks.client.delete(kind, key)
    eventually(lambda: not hooks.client.find(kinds.API_SERVICES, key_of(local)))


def test_what_a_webhook_refuses_costs_no_quota(hooks, wire):
    quotas, hard = "/api/v1/namespaces/{ns}/resourcequotas", {"configmaps": "1"}
    wire.ok("POST", quotas, {"metadata": {"name": "q"}, "spec": {"hard": hard}})
    wire.ok("PATCH", f"{quotas}/q/status", {"status": {"hard": hard, "used": {"configmaps": "0"}}})
    hooks.add(VALIDATING, "no", deny)
    assert wire.post(MAPS, json=config_map("one")).status_code == 400
    assert wire.ok("GET", f"{quotas}/q")["status"]["used"] == {"configmaps": "0"}
