"""Forgetting UDP flows that lead to the wrong place.

The kernel chooses a flow's backend once. TCP notices a dead one and connects again, but a UDP
client that keeps sending would keep its flow, and its dead backend, for ever.
"""

import re
from collections.abc import Iterator, Mapping
from ipaddress import IPv4Address
from typing import NamedTuple

from .context import POD_RANGE, SERVICE_RANGE
from .kernel import KernelFailure, run_program
from .routes import Backend, Frontend, Route

# A line of `conntrack --dump` has the packets as they were sent, then the answers as they come.
_FLOW = re.compile(r" dst=(\S+) sport=\d+ dport=(\d+) .*?src=(\S+) dst=\S+ sport=(\d+)")


class Flow(NamedTuple):
    asked: Frontend
    answering: Backend


async def forget_stale_flows(routes: Mapping[Frontend, Route], node: IPv4Address) -> None:
    listing = await run_program("conntrack", "--dump", "--family=ipv4", "--proto=udp")
    for asked, answering in [x for x in set(parse_flows(listing)) if is_stale(x, routes, node)]:
        try:
            await run_program(
                *("conntrack", "--delete", "--proto=udp"),
                *(f"--orig-dst={asked.address}", f"--orig-port-dst={asked.port}"),
                *(f"--reply-src={answering.address}", f"--reply-port-src={answering.port}"),
            )
        except KernelFailure as failure:
            if " 0 flow entries" not in str(failure):  # Else they have just expired.
                raise


def parse_flows(listing: str) -> Iterator[Flow]:
    for asked, port, answering, from_port in _FLOW.findall(listing):
        frontend = Frontend(IPv4Address(asked), "udp", int(port))
        yield Flow(frontend, Backend(IPv4Address(answering), int(from_port)))


def is_stale(flow: Flow, routes: Mapping[Frontend, Route], node: IPv4Address) -> bool:
    """That includes a flow from before its Service, which was never translated at all."""
    asked, answering = flow
    if route := routes.get(asked):
        return answering not in (*route.backends, *(route.outside_backends or ()))
    translated = answering != (asked.address, asked.port)
    # Docker translates too, for its own DNS.
    ours = asked.address in SERVICE_RANGE or asked.address == node or answering.address in POD_RANGE
    return translated and ours
