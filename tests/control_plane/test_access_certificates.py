"""Client certificates and the requests for them, through a real API server."""

import base64
from contextlib import suppress

import httpx
import pytest
from support.access import access_to, binding, role, rule, thing
from support.signing_requests import request_spec

from wherry.api.kinds import CERTIFICATE_SIGNING_REQUESTS as REQUESTS
from wherry.api.kinds import SELF_SUBJECT_REVIEWS
from wherry.cluster import certificates

PATH = f"{REQUESTS.root}/{REQUESTS.plural}"
CLIENT = "kubernetes.io/kube-apiserver-client"


@pytest.fixture
def access(api_server):
    with access_to(api_server) as made:
        yield made


@pytest.fixture
def authority(api_server):
    folder = api_server.credentials("controllers")
    return certificates.Pair((folder / "ca.crt").read_bytes(), (folder / "ca.key").read_bytes())


def conditions(*types):
    return {"status": {"conditions": [{"type": each, "status": "True"} for each in types]}}


def test_only_a_client_certificate_of_the_clusters_authority_is_an_identity(access, authority):
    def holder(issuer, **options):
        pair = certificates.issue(issuer, "eve", group="ops", **options)
        return access.caller(certificate=pair.certificate + pair.key)

    user = holder(authority, client=True).review(SELF_SUBJECT_REVIEWS)["userInfo"]
    assert (user["username"], user["groups"]) == ("eve", ["ops", "system:authenticated"])
    foreign = certificates.new_authority("wherry-cluster-ca")
    for refused in holder(authority, hosts=["eve"]), holder(foreign, client=True):
        with suppress(httpx.TransportError):  # TLS may refuse it before HTTP can.
            assert refused.code("GET", "/api") == 401


def test_asking_approving_and_signing_are_three_rights(access, authority):
    name, admin, robot = access.namespace, access.admin, access.account("robot")
    requests = f"{REQUESTS.plural} {REQUESTS.plural}/approval {REQUESTS.plural}/status"
    writes, path = rule("create patch", requests, REQUESTS.group), f"{PATH}/{name}"
    admin.create(role(name, writes))
    admin.create(binding(name, f"system:serviceaccounts:{name}", subject="Group"))

    def allow(verb, signer):
        rules = [writes, rule(verb, "signers", REQUESTS.group, signer)]
        role_path = f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{name}"
        assert admin.code("PATCH", role_path, {"rules": rules}) == 200
        assert admin.code("GET", role_path) == 200  # A consistent read: the cache has it now.

    spec = request_spec("example.com/a", "CN=eve") | {"username": "root", "groups": ["root"]}
    made = robot.create(thing(REQUESTS, name, spec=spec, **conditions("Approved")))
    assert made["spec"]["username"] == f"system:serviceaccount:{name}:robot"
    assert "root" not in made["spec"]["groups"]
    edited = robot.send("PATCH", path, {"spec": {"username": "root"}, **conditions("Approved")})
    assert (edited.json()["spec"], edited.json()["status"]) == (made["spec"], {})

    issued = {"status": {"certificate": base64.b64encode(authority.certificate).decode()}}
    allow("sign", "example.com/a")
    assert robot.code("PATCH", f"{path}/approval", conditions("Approved")) == 403
    assert robot.code("PATCH", f"{path}/status", conditions("Approved")) == 422
    allow("approve", "example.com/*")
    assert robot.code("PATCH", f"{path}/approval", conditions("Approved")) == 200
    assert robot.code("PATCH", f"{path}/status", issued) == 403
    for undone in conditions(), conditions("Denied"), conditions("Approved", "Denied"):
        assert robot.code("PATCH", f"{path}/approval", undone) == 422

    assert admin.code("PATCH", f"{path}/status", {"status": {"certificate": "YQ=="}}) == 422
    assert admin.code("PATCH", f"{path}/status", issued) == 200
    assert admin.code("PATCH", f"{path}/status", {"status": {"certificate": None}}) == 422


def test_not_even_an_admin_gets_a_certificate_for_the_masters(access):
    spec = request_spec(CLIENT, "CN=eve,O=ops,O=system:masters")
    reply = access.admin.post(thing(REQUESTS, access.namespace, spec=spec))
    assert reply.status_code == 403
    assert "system:masters group is not allowed" in reply.json()["message"]
