"""What kubectl reads from the OpenAPI documents."""

import re

import pytest
from support.schema_kubectl import Kubectl, web

from wherry.api.objects import encode
from wherry.client.protocol import Request


@pytest.fixture
def run(api_server, kubectl, tmp_path):
    return Kubectl(kubectl, api_server.kubeconfig, "default", tmp_path)


def test_explain_shows_types_requirements_and_choices(run):
    text = run("explain deployment.spec.template.spec.containers")
    assert re.search(r"name\s+<string> -required-", text)
    assert "enum: Always, IfNotPresent, Never" in text
    assert re.search(r"maxSurge\s+<IntOrString>", run("explain deployment --recursive"))


def test_kubectl_leaves_field_validation_to_the_server(run):
    refusal = run.refused("apply --dry-run=server -f -", web(imagePolicy="Never"))
    assert 'unknown field "spec.template.spec.containers[0].imagePolicy"' in refusal


def test_every_reference_in_every_document_resolves(api_server):
    index = api_server.client.send(Request("GET", "/openapi/v3"))["paths"]
    assert {"api/v1", "apis/apps/v1"} <= index.keys()
    for path in index:
        document = api_server.client.send(Request("GET", f"/openapi/v3/{path}"))
        referred = re.findall(r'"#/components/schemas/([^"]+)"', encode(document).decode())
        assert set(referred) == document["components"]["schemas"].keys()
