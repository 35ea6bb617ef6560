"""Asking single members how they are, which the API's one address cannot tell."""

import json
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException

from wherry.failure import Failure

from .members import client_urls
from .runner import Runner
from .settings import Settings


@dataclass(frozen=True)
class Member:
    """Of etcd. With `trouble`, the rest may be unknown."""

    name: str
    trouble: str = ""
    version: str = ""
    leader: bool = False
    size_bytes: int = 0
    used_bytes: int = 0
    full: bool = False


def etcd_members(runner: Runner) -> list[Member]:
    """The host cannot reach etcd, so the question is put where a component that can is running."""
    settings, why = runner.settings, "nothing is running that could ask it"
    urls = client_urls(settings)
    names = settings.replicas("etcd") or urls
    for component in *settings.replicas("apiserver"), *settings.replicas("etcd"):
        if runner.state(component) == "running" or not settings.docker:
            try:
                answer = runner.run_beside(component, "wherry.apiserver.etcd", urls)
            except Failure as failure:
                why = str(failure)
            else:
                return [Member(n, **x) for n, x in zip(names, json.loads(answer), strict=True)]
    return [Member(name, why) for name in names]


def ready_servers(settings: Settings) -> list[str]:
    """The API servers that the gateway finds ready. None, if it does not answer."""
    gateway = HTTPConnection("127.0.0.1", settings.api_port, timeout=2)
    try:
        gateway.request("GET", "/")
        return [name for name, ready in json.load(gateway.getresponse()).items() if ready]
    except (OSError, HTTPException, ValueError):
        return []
    finally:
        gateway.close()
