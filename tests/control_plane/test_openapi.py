"""What kubectl reads from the OpenAPI documents."""

import re

import pytest
from support.schema_kubectl import Kubectl, web

from wherry.api.kinds import CUSTOM_RESOURCE_DEFINITIONS
from wherry.api.objects import encode, key_of
from wherry.client.protocol import Request
from wherry.testing.waiting import eventually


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


def test_kubectl_reads_the_v2_document_as_protobuf(run):
    text = run("explain deployment.spec.template.spec.containers --output=plaintext-openapiv2")
    assert re.search(r"name\s+<string> -required-", text)
    assert re.search(r"ports\s+<\[\]Object>", text)
    listed = {"apiVersion": "v1", "kind": "List", "items": [web()]}
    assert "deployment.apps/web created" in run("apply --dry-run=server -f -", listed)
    listed["items"] = [web(imagePolicy="Never")]
    assert "imagePolicy" in run.refused("apply --dry-run=server -f -", listed)


def test_the_v2_document_follows_the_definitions(api_server, run):
    def document():
        return api_server.client.send(Request("GET", "/openapi/v2"))

    name, fields = (
        "com.example.swagger.v1.Kite",
        {
            "size": {"type": "integer", "minimum": 1, "description": "In spans \x85\U0001fa81"},
            "tail": {"type": "array", "nullable": True, "items": {"type": "string"}},
            "color": {"type": "string", "enum": ["red", "\x7f"]},
        },
    )
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    spec = {"group": "swagger.example.com", "scope": "Cluster", "versions": [version]}
    spec["names"] = {"kind": "Kite", "plural": "kites"}
    assert name not in document()["definitions"]

    made = api_server.client.create(
        CUSTOM_RESOURCE_DEFINITIONS,
        {"metadata": {"name": "kites.swagger.example.com"}, "spec": spec},
    )
    try:
        eventually(lambda: name in document()["definitions"])
        assert "In spans" in run("explain kite.spec.size --output=plaintext-openapiv2")
        whole = document()
        referred = re.findall(r'"\$ref":"#/definitions/([^"]+)"', encode(whole).decode())
        assert set(referred) == whole["definitions"].keys()
    finally:
        api_server.client.delete(CUSTOM_RESOURCE_DEFINITIONS, key_of(made))
    eventually(lambda: name not in document()["definitions"])
