"""`wherry why` on what needs no real container: nodes, drains, extensions, and the command."""

import json
import shlex
from contextlib import ExitStack, closing
from functools import partial

import pytest
from support.breakages import Site, why
from support.commands import run_wherry
from support.extension_server import answer
from support.webhooks import VALIDATING, Webhooks, rule, serving

from wherry.api import kinds
from wherry.api.objects import Key, controlled_by, dig, key_of
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually


@pytest.fixture
def site(control_plane):
    with scratch_namespace(control_plane.client) as namespace, ExitStack() as undo:
        yield Site(control_plane.client, namespace, "web", undo)


@pytest.fixture
def says(control_plane, site):
    """Waits until `why SUBJECT` exits with that code and has said all those words."""

    def wait(subject, code, *words):
        def check():
            said = why(control_plane.kubeconfig, site.namespace, *subject.split())
            assert [each for each in words if each not in said.out + said.err] == [], str(said)
            assert said.code == code, str(said)
            return said

        print((said := eventually(check, 60)).out + said.err)
        return said.out

    return wait


@pytest.fixture
def obey(control_plane):
    """Runs the one command in a report that has this word."""

    def run(report, word):
        lines = [line.strip() for line in report.splitlines()]
        [command] = [line for line in lines if line.startswith("wherry ") and word in line]
        said = run_wherry(*shlex.split(command)[1:], "--kubeconfig", control_plane.kubeconfig)
        assert said.code == 0, said.err

    return run


def a_node(site, ready, **spec):
    """One with no kubelet, for this test's pods alone."""
    room = {"cpu": "1", "memory": "1Gi", "pods": "10"}
    status = {"allocatable": room, "conditions": [{"type": "Ready", "status": ready}]}
    taints = [{"key": "example.com/reserved", "effect": "NoSchedule"}]
    labels = {"labels": {"pool": site.namespace}}
    spec = {"taints": taints, **spec}
    return site.make(kinds.NODES, site.namespace, labels, spec=spec, status=status)


def test_a_node_that_is_down_tells_the_time_left_until_eviction(site, says):
    a_node(site, "False")
    site.pod(nodeName=site.namespace, terminationGracePeriodSeconds=0)
    says("pod/web", 3, f"pod/web → node/{site.namespace}", "the pod: will be evicted in 4m")
    says(f"node/{site.namespace}", 3, "is not Ready", "1 pod: will be evicted in 4m")


def test_a_taint_is_named_and_the_fix_gets_the_pod_a_node(site, says, obey):
    a_node(site, "True")
    site.deploy(nodeSelector={"pool": site.namespace}, terminationGracePeriodSeconds=0)
    obey(says("deploy/web", 3, "has example.com/reserved:NoSchedule"), "tolerations")
    says("deploy/web", 4, "The pod is starting", "this is of an older version")


def test_a_drain_that_a_budget_holds_up_and_its_fix(site, says, obey):
    site.deploy(nodeName="node-1")
    budget = {"minAvailable": 1, "selector": {"matchLabels": site.labels}}
    site.make(kinds.POD_DISRUPTION_BUDGETS, spec=budget)
    node = Key("", "node-1")
    site.undo(site.client.patch, kinds.NODES, node, {"spec": {"unschedulable": None}})
    site.client.patch(kinds.NODES, node, {"spec": {"unschedulable": True}})
    words = "→ poddisruptionbudget/web", "needs 1 healthy pods and has 1"
    obey(says("node/node-1", 3, *words), "scale")
    says("node/node-1", 0, "is cordoned")


def test_a_pod_that_was_preempted_is_explained_when_it_has_gone(site, says):
    a_node(site, "True")
    site.make(kinds.PRIORITY_CLASSES, site.namespace, value=1000)
    main = {"resources": {"requests": {"cpu": "1"}}}
    there = {"nodeSelector": {"pool": site.namespace}, "tolerations": [{"operator": "Exists"}]}
    small = site.pod(main=main, terminationGracePeriodSeconds=60, **there)
    eventually(lambda: dig(site.client.get(kinds.PODS, key_of(small)), "spec.nodeName"))
    there |= {"priorityClassName": site.namespace, "terminationGracePeriodSeconds": 0}
    site.pod(main=main, name="urgent", **there)
    says("pod/urgent", 4, "Pods of lower priority are being stopped")
    says("pod/web", 3, "was preempted to make room")
    site.client.delete(kinds.PODS, key_of(small), grace_seconds=0)
    says("pod/web", 1, "not found. It was removed", "(Preempted)")


def test_a_selector_is_mended_by_the_command_that_is_shown(site, says, obey):
    site.deploy(more={"replicas": 2})
    spec = {"selector": {"app.kubernetes.io/name": "web"}, "ports": [{"port": 80}]}
    site.make(kinds.SERVICES, spec=spec)
    obey(says("svc/web", 3, "deployment/web has app=web, not app.kubernetes.io/name=web"), "patch")
    assert says("svc/web", 0) == "✓ service/web selects 2 ready pods\n"
    assert says("", 0) == f"✓ namespace/{site.namespace} has 2 objects, and nothing is wrong\n"


def test_what_a_cluster_comes_with_is_healthy(control_plane):
    for words in ("kube-system",), ("default", "service/kubernetes"), ("default", "apiservices"):
        eventually(lambda: why(control_plane.kubeconfig, *words).code == 0, 60)  # noqa: B023


def test_a_policy_is_named_whether_it_denies_or_allows(control_plane, site, says):
    site.pod()
    site.pod(name="client")
    site.service()
    site.ingress("web")
    says("svc/web --from client", 0, "no NetworkPolicy stands between them")
    site.make(kinds.NETWORK_POLICIES, "closed", spec={"podSelector": {}})
    says("ingress/web", 3, '"closed" keeps the Ingress controller out of TCP port 8080')
    report = says("svc/web --from pod/client", 3, "cannot be reached", "networkpolicy/closed")
    policy = shlex.split(report.splitlines()[-1])[1]
    site.client.create(kinds.NETWORK_POLICIES, json.loads(policy))
    says(f"svc/web --from {site.namespace}/client", 0, 'NetworkPolicy "allow-ingress-')
    says("pod/web --from client --port 22", 3, "rule 1 fits the pod, but opens only TCP 8080")


def test_a_custom_resource_is_followed_to_what_it_owns(site, says):
    group = f"{site.namespace}.example.com"
    widgets = kinds.Kind(f"{group}/v1", "Widget", "widgets")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    names = {"plural": "widgets", "kind": "Widget"}
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": [version]}
    site.make(kinds.CUSTOM_RESOURCE_DEFINITIONS, widgets.resource, spec=spec)
    ready = {"type": "Ready", "status": "False", "message": "waiting for the database"}
    widget = eventually(lambda: site.make(widgets, status={"conditions": [ready]}))
    says(f"{widgets.resource}/web", 3, "widget/web is not Ready", "waiting for the database")
    owned = {"ownerReferences": [controlled_by(widget)]}
    site.make(kinds.PODS, "db", owned, spec=site.template(nodeSelector={"disk": "ssd"})["spec"])
    says("", 3, "widget/web → pod/db", "needs disk=ssd", "Edit widget/web")


def test_an_api_without_a_server_is_found_behind_a_namespace_that_does_not_go(site, says):
    group, service = f"{site.namespace}.example.com", {"namespace": "default", "name": "absent"}
    spec = {"group": group, "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    site.make(kinds.API_SERVICES, f"v1.{group}", spec={**spec, "service": service})
    says(f"apiservice/v1.{group}", 3, 'Service "absent" does not exist', "Available=False")
    site.client.delete(kinds.NAMESPACES, Key("", site.namespace))
    says("", 3, f"→ apiservice/v1.{group} → service/absent (missing)", "delete apiservice/")


def test_a_webhook_that_refuses_pods_is_quoted(site, says, tmp_path):
    deny = partial(answer, allowed=False, status={"message": "pods need an owner label"})
    with (
        serving(tmp_path, "127.0.0.1") as server,
        closing(Webhooks(site.client, server, site.namespace)) as hooks,
    ):
        hooks.add(VALIDATING, "labels", deny, rule("pods"))
        site.deploy()
        words = "refuses the pods", "pods need an owner label", "→ validatingwebhookconfiguration/"
        says("deploy/web", 3, *words)


def test_a_webhook_that_cannot_be_called_is_followed_to_its_service(site, says):
    site.service(app="hook")
    hook = {
        "name": "pods.example.com",
        "clientConfig": {"service": {"namespace": site.namespace, "name": "web", "port": 80}},
        "rules": [
            {
                "operations": ["CREATE"],
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "resources": ["pods"],
            }
        ],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": site.namespace}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    site.make(kinds.VALIDATING_WEBHOOK_CONFIGURATIONS, site.namespace, webhooks=[hook])
    site.deploy()
    words = '"pods.example.com" cannot be called', "→ service/web", "No pod has the labels"
    says("deploy/web", 3, *words)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("pod/wbe", 'pods "wbe" not found'),
        ("pod/webb", 'Did you mean "web"?'),
        ("gadget/web", 'resource type "gadget"'),
        ("pod/web -o yaml", "must be one of json"),
        ("--from web", "need an object"),
        ("pod/web --port 80", "goes with --from"),
        ("pod/web --from web", "name one with --port"),
        ("sa/default --from web", "--from needs a pod, or a Service"),
        ("pod/web --from nobody", 'pods "nobody" not found'),
    ],
)
def test_a_question_that_cannot_be_answered_is_an_error(site, says, arguments, words):
    site.pod()
    assert says(arguments, 1, words) == ""
