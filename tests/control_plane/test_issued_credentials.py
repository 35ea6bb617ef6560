"""What the controller manager issues, the API server accepts: tokens, certificates and rights."""

import base64
import secrets
from dataclasses import replace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from support.signing_requests import request_spec

from wherry.api.kinds import CERTIFICATE_SIGNING_REQUESTS as REQUESTS
from wherry.api.kinds import CLUSTER_ROLES, SECRETS, SELF_SUBJECT_REVIEWS, SERVICE_ACCOUNTS
from wherry.api.objects import Key, condition, dig, key_of
from wherry.client.blocking import BlockingClient
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually


@pytest.fixture
def client(control_plane):
    return control_plane.client


def who_is(config):
    with BlockingClient(config) as caller:
        review = caller.create(SELF_SUBJECT_REVIEWS, {"metadata": {}})
    return dig(review, "status.userInfo.username")


def approved(client, spec):
    request = client.create(REQUESTS, {"metadata": {"generateName": "test-"}, "spec": spec})
    request["status"] = {"conditions": [{"type": "Approved", "status": "True"}]}
    return key_of(client.replace(REQUESTS, request, subresource="approval"))


def test_a_token_secret_is_filled_and_goes_with_its_account(client):
    with scratch_namespace(client) as namespace:
        metadata = {"namespace": namespace, "name": "robot"}
        key = key_of(client.create(SERVICE_ACCOUNTS, {"metadata": metadata}))
        metadata["annotations"] = {"kubernetes.io/service-account.name": "robot"}
        client.create(
            SECRETS, {"metadata": metadata, "type": "kubernetes.io/service-account-token"}
        )
        token = base64.b64decode(eventually(lambda: dig(client.get(SECRETS, key), "data.token")))
        user = who_is(replace(client.config, token=token.decode()))
        assert user == f"system:serviceaccount:{namespace}:robot"
        client.delete(SERVICE_ACCOUNTS, key)
        eventually(lambda: not client.find(SECRETS, key))


def test_an_approved_request_gets_a_certificate_that_logs_in(client):
    private = ec.generate_private_key(ec.SECP256R1())
    key = approved(
        client, request_spec("kubernetes.io/kube-apiserver-client", "CN=ann", key=private)
    )
    issued = eventually(lambda: dig(client.get(REQUESTS, key), "status.certificate"))
    pem = base64.b64decode(issued)
    pem += private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    assert who_is(replace(client.config, token=None, certificate=pem)) == "ann"


def test_no_name_of_the_api_server_is_signed_for_a_kubelet(control_plane, client):
    pem = (control_plane.credentials("apiserver") / "tls.crt").read_bytes()
    extensions = x509.load_pem_x509_certificate(pem).extensions
    names = list(extensions.get_extension_for_class(x509.SubjectAlternativeName).value)
    subject = "CN=system:node:node-1,O=system:nodes"
    key = approved(client, request_spec("kubernetes.io/kubelet-serving", subject, *names))
    failed = eventually(lambda: condition(client.get(REQUESTS, key), "Failed"))
    assert failed["message"].count("could stand for") == len(names)


def test_a_labelled_role_is_gathered_into_view_and_on_into_admin(client):
    def admin_has_it():
        return rule in client.get(CLUSTER_ROLES, Key("", "admin"))["rules"]

    name = f"test-{secrets.token_hex(4)}"
    rule = {"apiGroups": [f"{name}.example.com"], "resources": ["widgets"], "verbs": ["get"]}
    labels = {"rbac.authorization.k8s.io/aggregate-to-view": "true"}
    client.create(CLUSTER_ROLES, {"metadata": {"name": name, "labels": labels}, "rules": [rule]})
    eventually(admin_has_it)
    client.delete(CLUSTER_ROLES, Key("", name))
    eventually(lambda: not admin_has_it())
