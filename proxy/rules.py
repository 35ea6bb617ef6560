"""The loop that keeps the kernel's nftables table equal to the desired one.

The table outlives this process, and is left alone until every cache is filled: traffic flows
through a restart. If anything fails, the loop is run again and begins with a full resync, so no
change is ever forgotten.
"""

import asyncio
import logging
import time

from wherry.api import kinds
from wherry.client.instruments import Histogram

from .context import NodeContext
from .desired import Caches, Desired
from .flows import forget_stale_flows
from .health import HealthServers
from .kernel import RESYNC_SECONDS, KernelFailure, Wakeup, network_of, run_program, set_sysctls
from .node_rules import offline_entries
from .table import TABLE

log = logging.getLogger(__name__)

SYSCTLS = {
    "net/ipv4/ip_forward": 1,
    # A packet must come by the way that leads back to its sender: no pod can pose as another.
    "net/ipv4/conf/*/rp_filter": 1,
    # Else a packet outside TCP's window counts as invalid, and large transfers stall or reset.
    "net/netfilter/nf_conntrack_tcp_be_liberal": 1,
}
SYNC_SECONDS = Histogram(
    "kubeproxy_sync_proxy_rules_duration_seconds", "How long bringing the rules up to date took."
)


class Rules:
    def __init__(self, node: NodeContext) -> None:
        self._settings, of = node.settings, node.informers.of
        self._informers = (
            of(kinds.NODES),
            of(kinds.NAMESPACES),
            of(kinds.PODS),
            of(kinds.SERVICES),
            of(kinds.ENDPOINT_SLICES),
            of(kinds.NETWORK_POLICIES),
        )
        self._changed, self._flows_changed = Wakeup(), Wakeup()
        caches = Caches(*self._informers)
        self._desired = Desired(caches, node.settings, node.events.warning, self._changed.set)
        self._health = HealthServers(node.settings.address, node.events)

    async def run(self) -> None:
        if self._settings.offline:
            network = await network_of(self._settings.address)
            self._desired.table.put("offline", offline_entries(network))
        if not await _listing():
            await self._resync()  # Until we know the policies, a new node's pods are closed.
        for informer in self._informers:
            await informer.synced.wait()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_table(), name="rules/table")
            tasks.create_task(self._keep_flows(), name="rules/flows")

    async def _keep_table(self) -> None:
        """Changes that arrive during one transaction go together into the next."""
        desired, resync_at, udp_changes = self._desired, 0.0, 0
        while True:
            began = time.perf_counter()
            desired.catch_up()
            if resync := time.monotonic() >= resync_at:
                await self._resync()
                resync_at = time.monotonic() + resync_seconds(len(desired.table.entries()))
            elif script := desired.table.update_script():
                await _apply(script)
            SYNC_SECONDS.observe(time.perf_counter() - began)
            if resync or udp_changes != desired.udp_changes:
                udp_changes = desired.udp_changes
                self._flows_changed.set()
            await self._health.serve(desired.health_checks)
            await self._changed.wait(resync_at - time.monotonic())

    async def _keep_flows(self) -> None:
        """Apart from the table, whose next change should not wait for this."""
        while True:
            await self._flows_changed.wait()
            try:
                await forget_stale_flows(self._desired.claims.routes, self._settings.address)
            except KernelFailure as failure:
                log.warning("stale UDP flows stay until the next resync: %s", failure)

    async def _resync(self) -> None:
        listing = await _listing()
        try:
            await _apply(self._desired.table.resync_script(listing))
        except KernelFailure as failure:
            if not listing:
                raise KernelFailure(
                    f"{failure}. Services and policy need a kernel with nf_tables and its NAT, "
                    "reject and numgen modules, version 5.13 or later."
                ) from failure
            log.warning("the table cannot be kept, and is made anew: %s", failure)
            await _apply(self._desired.table.resync_script(""))
        set_sysctls(SYSCTLS)  # Those of conntrack may not exist before the first rule does.


def resync_seconds(entries: int) -> float:
    """Changes wait while a resync runs, so the longer one takes, the rarer it is."""
    return RESYNC_SECONDS * min(max(entries / 1000, 1), 10)


async def _apply(script: list[str]) -> None:
    await run_program("nft", "--file", "-", script=script)


async def _listing() -> str:
    """Empty if there is no table. If nft itself is at fault, the next script will say so."""
    try:
        return await run_program("nft", "--terse", f"list table {TABLE}")
    except KernelFailure:
        return ""
