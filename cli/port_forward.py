"""`wherry port-forward`: ports of this machine that lead to a pod."""

import asyncio
from ipaddress import ip_address
from typing import Annotated

import typer

from wherry.api.channels import port_number
from wherry.api.objects import Object, dig, key_of, name_of
from wherry.failure import Failure

from .command import verb
from .connection import Connection
from .pod_choice import Chosen, PodTimeout, Subject, choose_pod

app = typer.Typer()


@verb(app, "port-forward")
def port_forward(
    connection: Connection,
    subject: Subject,
    ports: Annotated[list[str] | None, typer.Argument(metavar="[LOCAL:]REMOTE...")] = None,
    address: Annotated[
        str, typer.Option(metavar="ADDRESSES", help="Where to listen, with commas.")
    ] = "127.0.0.1",
    timeout: PodTimeout = "1m",
) -> None:
    """Forward local ports to a pod. An empty LOCAL is any free port.

    Examples:
      wherry port-forward web-5d8f7c9b6-x2kqp 8080
      wherry port-forward service/web 8000:http
      wherry port-forward deployment/web :8080 :9090
    """
    if not ports:
        raise Failure("TYPE/NAME and list of ports are required for port-forward")
    hosts = [_host(each) for each in address.split(",")]
    chosen = choose_pod(connection, subject, timeout)
    if (phase := dig(chosen.pod, "status.phase")) != "Running":
        raise Failure(f"unable to forward port because pod is not running. Current status={phase}")
    pairs = [parse_pair(each, chosen) for each in ports]
    from .forwarder import Forwarder

    asyncio.run(Forwarder(connection.config, key_of(chosen.pod)).run(hosts, pairs))


def parse_pair(text: str, chosen: Chosen) -> tuple[int, int]:
    """The local port and the pod's. For a Service, REMOTE is a port of the Service."""
    local, colon, remote = text.rpartition(":")
    if chosen.named["kind"] == "Service":
        port = _service_port(chosen.named, remote)
        asked = port["port"]
        is_headless = chosen.named["spec"].get("clusterIP") == "None"
        target = _pod_port(chosen.pod, str(asked if is_headless else port.get("targetPort", asked)))
    else:
        asked = target = _pod_port(chosen.pod, remote)
    if not colon:
        return asked, target
    if local not in ("", "0") and not port_number(local):
        raise Failure(f"error parsing local port '{local}': it must be from 0 to 65535")
    return int(local or 0), target


def _service_port(service: Object, text: str) -> Object:
    ports = [each for each in service["spec"].get("ports", ()) if each["protocol"] == "TCP"]
    for port in ports:
        if text in (str(port["port"]), port.get("name")):
            return dict(port)
    raise Failure(f"Service {name_of(service)} does not have a service port {text} for TCP")


def _pod_port(pod: Object, text: str) -> int:
    if number := port_number(text):
        return number
    if text.isdecimal() or not text:
        raise Failure(f"error parsing remote port '{text}': it must be from 1 to 65535")
    for container in *pod["spec"]["containers"], *pod["spec"].get("initContainers", ()):
        for port in container.get("ports", ()):
            if port.get("name") == text:
                return int(port["containerPort"])
    raise Failure(f"Pod '{name_of(pod)}' does not have a named port '{text}'")


def _host(text: str) -> str:
    try:
        return "127.0.0.1" if text == "localhost" else str(ip_address(text))
    except ValueError:
        raise Failure(f"{text} is not a valid IP") from None
