"""For the tests of metrics: pods that have some, callers who may read them, and reading them."""

from collections import defaultdict
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from wherry.api.kinds import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, SERVICE_ACCOUNTS
from wherry.api.objects import Key, encode
from wherry.client.protocol import Request


def a_pod(namespace, name, annotations=None, labels=None, **container):
    metadata = {"namespace": namespace, "name": name, "annotations": annotations, "labels": labels}
    containers = [{"name": "main", "image": "wherry/hello:1", **container}]
    spec = {"containers": containers, "terminationGracePeriodSeconds": 0}
    return {"metadata": metadata, "spec": spec}


def families(text):
    """Each sample's labels and value, by its name, as Prometheus' own library reads them."""
    found = defaultdict(list)
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            found[sample.name].append((sample.labels, sample.value))
    return found


@contextmanager
def grant(client, namespace, account, rule):
    """A new account that may `get` what the rule names."""
    metadata = {"name": f"{namespace}-{account}"}
    client.create(SERVICE_ACCOUNTS, {"metadata": {"namespace": namespace, "name": account}})
    client.create(CLUSTER_ROLES, {"metadata": metadata, "rules": [{"verbs": ["get"], **rule}]})
    subjects = [{"kind": "ServiceAccount", "namespace": namespace, "name": account}]
    binding = {"roleRef": {"kind": "ClusterRole", **metadata}, "subjects": subjects}
    client.create(CLUSTER_ROLE_BINDINGS, {"metadata": metadata, **binding})
    try:
        yield
    finally:
        for kind in CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES:
            client.delete(kind, Key("", metadata["name"]))


def account_token(client, namespace, account):
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
    headers = {"content-type": "application/json"}
    reply = client.send(Request("POST", path, body=encode({"spec": {}}), headers=headers))
    return reply["status"]["token"]


def custom(client, namespace, path, version="v1beta2", **query):
    """Each object's value, by its name."""
    root = f"/apis/custom.metrics.k8s.io/{version}/namespaces/{namespace}"
    items = client.send(Request("GET", f"{root}/{path}", query))["items"]
    return {each["describedObject"]["name"]: each["value"] for each in items}
