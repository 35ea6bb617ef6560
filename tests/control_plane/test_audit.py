"""The audit log of a real API server."""

import json

from support.access import access_to, thing

from wherry.api.kinds import NAMESPACES, PODS, SECRETS
from wherry.api.objects import Key
from wherry.testing.clusters import local_cluster


def test_the_log_says_who_did_what_and_holds_no_secret(etcd, tmp_path):
    with (
        local_cluster(tmp_path, only=["etcd", "apiserver"], audit_log=True) as cluster,
        access_to(cluster) as access,
    ):
        path, as_bob = f"{access.core}/secrets/key", [("impersonate-user", "bob")]
        access.admin.create(thing(SECRETS, "key", access.namespace, data={"a": "aHVudGVyMg=="}))
        assert access.admin.code("GET", f"{path}?pretty=1", headers=as_bob) == 403
        assert access.caller(token="a-wrong-token").code("DELETE", path) == 401
        audited = {"metadata": {"labels": {"pod-security.kubernetes.io/audit": "restricted"}}}
        cluster.client.patch(NAMESPACES, Key("", access.namespace), audited)
        spec = {"containers": [{"name": "main", "image": "app:1"}]}
        access.admin.create(thing(PODS, "lax", access.namespace, spec=spec))
        (log,) = tmp_path.rglob("audit.log")
        text = log.read_text()

    assert log.stat().st_mode & 0o777 == 0o600
    assert not [
        word for word in ("aHVudGVy", "a-wrong-token", cluster.config.token) if word in text
    ]
    events = [json.loads(line) for line in text.splitlines() if "/secrets" in line]
    assert [
        (each["verb"], each["user"].get("username"), each["responseStatus"]["code"])
        for each in events
    ] == [("create", "wherry:admin", 201), ("get", "wherry:admin", 403), ("delete", None, 401)]
    assert '"pod-security.kubernetes.io/audit-violations":"would violate PodSecurity' in text
    assert events[1]["impersonatedUser"]["username"] == "bob"
    assert (events[1]["requestURI"], events[1]["sourceIPs"]) == (f"{path}?pretty=1", ["127.0.0.1"])
    assert events[1]["objectRef"] == {
        "resource": "secrets",
        "namespace": access.namespace,
        "name": "key",
        "apiVersion": "v1",
    }
