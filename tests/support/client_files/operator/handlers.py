"""A Kopf operator that keeps a ConfigMap for each Greeting. The ConfigMap goes with its owner."""

import json
import ssl
from pathlib import Path
from urllib.request import Request, urlopen

import kopf

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@kopf.on.startup()
def configure(settings, **_):
    settings.posting.loggers = True  # What handlers log becomes Events.


@kopf.on.create("greetings")
@kopf.on.update("greetings", field="spec")
def page(name, namespace, spec, **_):
    if not spec["to"]:
        raise kopf.PermanentError("there is nobody to greet")
    text = f"{spec['word']}, {spec['to']}"
    thing = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
    kopf.append_owner_reference(thing)
    apply(f"/api/v1/namespaces/{namespace}/configmaps/{name}", {**thing, "data": {"text": text}})
    return {"text": text}


@kopf.on.delete("greetings")
def farewell(spec, **_):
    print(f"Goodbye, {spec['to']}", flush=True)


def apply(path, thing):
    headers = {
        "Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}",
        "Content-Type": "application/apply-patch+yaml",
    }
    url = f"https://kubernetes.default.svc{path}?fieldManager=greeter"
    request = Request(url, json.dumps(thing).encode(), headers, method="PATCH")
    urlopen(request, context=ssl.create_default_context(cafile=ACCOUNT / "ca.crt")).close()
