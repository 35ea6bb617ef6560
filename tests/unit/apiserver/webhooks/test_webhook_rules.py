"""What a webhook's configuration may say, and which writes its rules name."""

import pytest
from support.webhooks import a_webhook, rule

from wherry.api.kinds import DEPLOYMENTS, NAMESPACES, PODS
from wherry.apiserver.admission.matching import rule_matches
from wherry.apiserver.lanes import is_vital
from wherry.apiserver.target import parse_target
from wherry.apiserver.webhooks.client_config import Endpoint
from wherry.apiserver.webhooks.configurations import RESOURCES

SERVICE = {"name": "a", "namespace": "b"}


@pytest.mark.parametrize(
    ("given", "kind", "subresource", "matches"),
    [
        (rule("pods"), PODS, "", True),
        (rule("pods"), PODS, "status", False),
        (rule("*"), PODS, "status", False),
        (rule("pods/*"), PODS, "", True),
        (rule("*/status"), PODS, "status", True),
        (rule("*/status"), PODS, "", False),
        (rule("*/*", "*", "*"), DEPLOYMENTS, "scale", True),
        (rule("*"), DEPLOYMENTS, "", False),
        (rule("pods", "UPDATE"), PODS, "", False),
        (rule("pods", version="v2"), PODS, "", False),
        (rule("*", scope="Cluster"), PODS, "", False),
        (rule("*", scope="Cluster"), NAMESPACES, "", True),
        (rule("*", scope="Namespaced"), NAMESPACES, "", False),
        (rule("pods", resourceNames=["other"]), PODS, "", False),
    ],
)
def test_which_creates_a_rule_names(given, kind, subresource, matches):
    assert rule_matches(given, "CREATE", kind, subresource, "web") is matches


def faults(*hooks):
    RESOURCES[0].default(configuration := {"webhooks": list(hooks)})
    return [f"{each.field}: {each.message}" for each in RESOURCES[0].validate(configuration, None)]


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"name": "a.b"}, "at least three segments"),
        ({"sideEffects": "Some"}, 'supported values: "None", "NoneOnDryRun"'),
        ({"sideEffects": None}, "must specify one of None, NoneOnDryRun"),
        ({"timeoutSeconds": 0}, "between 1 and 30 seconds"),
        ({"admissionReviewVersions": ["v2"]}, "must include at least one of v1, v1beta1"),
        ({"rules": [rule(operations="* CREATE")]}, "must not specify other operations"),
        ({"rules": [rule("pods/* pods/log")]}, "if 'pods/*' is present"),
        ({"rules": [rule("* pods")]}, "other resources without subresources"),
        ({"matchConditions": [{"name": "a", "expression": "1 +"}]}, "[0].expression"),
        ({"clientConfig": {}}, "exactly one of url or service"),
        ({"clientConfig": {"url": "http://a"}}, "'https' is the only allowed"),
        ({"clientConfig": {"url": "https://a:x"}}, "must be a valid URL"),
        ({"clientConfig": {"url": "https://a/\r\nb: c"}}, "must be a valid URL"),
        ({"clientConfig": {"url": "https://me@a"}}, "user information"),
        ({"clientConfig": {"url": "https://a?b"}}, "query parameters"),
        ({"clientConfig": {"service": {**SERVICE, "port": 0}}}, "port is not valid"),
        ({"clientConfig": {"service": {**SERVICE, "path": "/a//b"}}}, "segment[1] may not be"),
    ],
)
def test_a_fault_is_named(fields, fault):
    [found] = faults({**a_webhook("a", {"url": "https://a"}), **fields})
    assert fault in found


def test_two_webhooks_need_two_names():
    hook = a_webhook("a", {"service": dict(SERVICE)})
    assert faults(hook) == []
    assert faults(hook, hook) == ['webhooks[1].name: Duplicate value: "a.wherry.test"']


@pytest.mark.parametrize(
    ("config", "authority", "path"),
    [
        ({"service": {**SERVICE, "path": "/c"}}, "a.b.svc:443", "/c"),
        ({"url": "https://[::1]:8443/å b%2F"}, "[::1]:8443", "/%C3%A5%20b%2F"),
    ],
)
def test_where_a_client_config_leads(config, authority, path):
    assert (Endpoint.of(config).authority, Endpoint.of(config).path) == (authority, path)


@pytest.mark.parametrize("resource", RESOURCES)
def test_a_full_server_still_takes_a_webhooks_removal(resource):
    path = f"{resource.kind.root}/{resource.kind.plural}"
    assert is_vital(parse_target("DELETE", f"{path}/slow", {}))
    assert not is_vital(parse_target("POST", path, {}))
