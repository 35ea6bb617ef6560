"""The list of control loops, and the term of leadership in which they all run."""

import asyncio
from functools import cache

from wherry.api.objects import Key
from wherry.client.asynchronous import Client
from wherry.client.config import load_config
from wherry.client.election import Election
from wherry.client.events import Recorder
from wherry.client.monitoring import MetricsPort

from . import (
    aggregated_roles,
    autoscaling,
    certificates,
    default_accounts,
    deletion,
    deployments,
    nodes,
    replica_sets,
    root_certificate,
    services,
    teams,
    token_secrets,
    volumes,
    workloads,
)
from .context import Context, Settings, Setup
from .informers import SharedInformers
from .metrics import Metrics

LOOPS: list[Setup] = [
    deployments.setup,
    replica_sets.setup,
    default_accounts.setup,
    root_certificate.setup,
    token_secrets.setup,
    aggregated_roles.setup,
    certificates.setup,
    deletion.setup,
    *nodes.LOOPS,
    *services.LOOPS,
    *volumes.LOOPS,
    *workloads.LOOPS,
    *teams.LOOPS,
    *autoscaling.LOOPS,
]
NAME = "kube-controller-manager"
METRICS_PORT = 10257


async def run(settings: Settings, identity: str) -> None:
    settings.credential("ca.crt")  # Fail now, rather than after winning the lead from a rival.
    async with Client(load_config(settings.credentials / "kubeconfig"), NAME) as client:
        election = Election(client, Key("kube-system", NAME), identity)
        port = MetricsPort(client, settings.credentials, NAME, METRICS_PORT)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(port.run(identity), name="metrics-port")
            await election.lead(lambda: _term(client, settings, port))


async def _term(client: Client, settings: Settings, port: MetricsPort) -> None:
    async with asyncio.TaskGroup() as tasks:

        @cache
        def recorder_for(loop: str) -> Recorder:
            recorder = Recorder(client, loop)
            tasks.create_task(recorder.run(), name=f"events/{loop}")
            return recorder

        context = Context(client, SharedInformers(client), recorder_for, settings)
        for setup in LOOPS:
            tasks.create_task(setup(context).run(), name=setup.__module__)
        tasks.create_task(Metrics(context, port).run(), name="metrics")
        tasks.create_task(context.informers.run(), name="informers")
