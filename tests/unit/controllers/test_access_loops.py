import base64
from datetime import timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from support.signing_requests import request_spec
from support.workloads import NOW, at, stored

from wherry.api.extensions import kubelet_host_name
from wherry.api.times import format_time
from wherry.controllers import aggregated_roles, root_certificate, token_secrets
from wherry.controllers.certificates.life_cycle import (
    CLIENT,
    KUBELET_CLIENT,
    KUBELET_SERVING,
    awaits_signature,
    discard_at,
)
from wherry.controllers.certificates.signing import Authority, Refused, issue

NODE = "CN=system:node:node-1,O=system:nodes"
SERVER_NAMES = {"apiserver", "10.96.0.1"}


@pytest.fixture(scope="module")
def authority():
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=ca")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, NOW, NOW + timedelta(999))
    return Authority(builder.sign(key, hashes.SHA256()), key)


def address(text):
    return x509.IPAddress(ip_address(text))


def serving(*names):
    return request_spec(KUBELET_SERVING, NODE, *names)


@pytest.mark.parametrize(
    ("spec", "seconds"),
    [
        (request_spec(CLIENT, "CN=ann", usages=["client auth"]), 365 * 86400),
        (request_spec(CLIENT, "CN=ann") | {"expirationSeconds": 2**31 - 1}, 365 * 86400),
        (request_spec(KUBELET_CLIENT, NODE) | {"expirationSeconds": 3600}, 3600),
        (serving(x509.DNSName(kubelet_host_name("node-1")), address("172.20.0.9")), 365 * 86400),
    ],
)
def test_a_request_that_meets_its_signers_rules_gets_a_leaf_certificate(authority, spec, seconds):
    pem = base64.b64decode(issue(spec, authority, SERVER_NAMES, 7, NOW))
    issued = x509.load_pem_x509_certificate(pem)
    issued.verify_directly_issued_by(authority.certificate)
    assert issued.not_valid_after_utc == at(seconds)
    assert not issued.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    assert len(issued.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value) == 1


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        (request_spec(CLIENT, "CN=ann") | {"request": "bm9uc2Vuc2U="}, "unable to parse"),
        (request_spec(CLIENT, "CN=ann", usages=["client auth", "server auth"]), "server auth"),
        (request_spec(CLIENT, "CN=ann", usages=["digital signature"]), "missing required"),
        (request_spec(CLIENT, "CN=ann,O=system:masters"), "system:masters"),
        (request_spec(KUBELET_CLIENT, "CN=ann,O=system:nodes"), "common name"),
        (request_spec(KUBELET_CLIENT, f"{NODE},O=admins"), "organization"),
        (request_spec(KUBELET_CLIENT, NODE, x509.DNSName("node-1")), "not allowed"),
        (serving(), "is required"),
        (serving(x509.RFC822Name("ann@example.com")), "only DNS and IP"),
        *(
            (serving(x509.DNSName(name)), "could stand for")
            for name in ("APIserver.", "kubernetes.default.svc", "*.default.svc", "localhost")
        ),
        (serving(x509.DNSName(kubelet_host_name("node-2"))), "another node"),
        *((serving(address(a)), "could stand for") for a in ("127.0.0.2", "::ffff:10.96.0.1")),
    ],
)
def test_a_request_that_breaks_them_is_refused(authority, spec, why):
    with pytest.raises(Refused, match=why):
        issue(spec, authority, SERVER_NAMES, 7, NOW)


@pytest.mark.parametrize(
    ("signer", "conditions", "certificate", "signs", "kept_seconds"),
    [
        (CLIENT, [], "", False, 86400),
        (CLIENT, ["Approved"], "", True, 86400),
        ("example.com/own", ["Approved"], "", False, 86400),
        (CLIENT, ["Approved"], "issued", False, 3660),
        (CLIENT, ["Approved", "Failed"], "", False, 3660),
        (CLIENT, ["Denied"], "", False, 3660),
    ],
)
def test_the_life_of_a_request(signer, conditions, certificate, signs, kept_seconds):
    when = {"status": "True", "lastUpdateTime": format_time(at(60))}
    request = stored("CertificateSigningRequest", "ann") | {
        "spec": {"signerName": signer},
        "status": {
            "certificate": certificate,
            "conditions": [{"type": e, **when} for e in conditions],
        },
    }
    assert (awaits_signature(request), discard_at(request)) == (signs, at(kept_seconds))


def test_aggregates_gather_through_chains_and_a_cycle_keeps_no_withdrawn_right():
    def role(name, label, *rules, selects=None):
        made = stored("ClusterRole", name, labels={"to": label}) | {"rules": list(rules)}
        selectors = {"clusterRoleSelectors": [{"matchLabels": {"to": selects}}]}
        return made | {"aggregationRule": selectors} if selects else made

    get, watch, withdrawn = ({"verbs": [verb]} for verb in ("get", "watch", "delete"))
    view = role("view", "edit", withdrawn, selects="view")
    edit = role("edit", "view", withdrawn, selects="edit")
    roles = [view, edit, role("b", "view", watch, get), role("a", "edit", get)]
    assert aggregated_roles.plan(edit, roles) == [get, watch]


def test_a_token_secret_is_filled_once_and_goes_with_its_account():
    account, secret = stored("ServiceAccount", "robot"), stored("Secret", "token")
    todo = token_secrets.plan(secret, account, "CA")
    assert todo.needs_token
    secret["metadata"] |= todo.fill["metadata"]
    secret["data"] = todo.fill["data"] | {"token": "dG9rZW4="}
    assert token_secrets.plan(secret, account, "CA") == token_secrets.Plan()
    renewed = token_secrets.plan(secret, account, "another CA")
    assert (bool(renewed.fill), renewed.needs_token) == (True, False)
    assert token_secrets.plan(secret, None, "CA").delete
    assert token_secrets.plan(secret, stored("ServiceAccount", "robot", uid="new"), "CA").delete


def test_the_root_certificate_is_published_and_repaired():
    namespace = stored("Namespace", "ns")
    published = root_certificate.plan(namespace, None, "CA")
    assert published["data"] == {"ca.crt": "CA"}
    assert root_certificate.plan(namespace, published, "CA") is None
    assert root_certificate.plan(namespace, published | {"data": {}}, "CA") == published
    assert root_certificate.plan(stored("Namespace", "ns", deletionTimestamp="x"), None, "") is None
