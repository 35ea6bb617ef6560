"""`SIMULATION_SEEDS=100-399` tries those seeds, and `SIMULATION_SEEDS=7` replays one."""

import os
import re

import pytest
from simulation.run import simulate

from wherry.client.asynchronous import Client
from wherry.client.informer import Informer
from wherry.controllers.deployments import sizes
from wherry.controllers.workloads.jobs import ledger
from wherry.rules.rollouts import Limits

FIRST, _, LAST = os.environ.get("SIMULATION_SEEDS", "1-4").partition("-")
SEEDS = range(int(FIRST), int(LAST or FIRST) + 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_controllers_and_the_scheduler_keep_their_promises_through_a_storm(seed):
    outcome = simulate(seed)
    replay = f"replay it with: SIMULATION_SEEDS={seed} pytest tests/simulation -k storm"
    assert not outcome.faults, "\n".join([*outcome.faults[:10], replay])
    assert outcome.crashes > 0


def test_a_seed_replays_exactly():
    assert simulate(0) == simulate(0)


def trust_a_lagging_cache(monkeypatch):
    async def at_once(self):
        pass

    monkeypatch.setattr(Informer, "caught_up", at_once)


def count_a_pod_without_listing_it(monkeypatch):
    def enter(self, counter, pod):
        self.counters[counter] += 1
        self.release.append(pod)

    monkeypatch.setattr(ledger.Entries, "enter", enter)


def surge_too_far(monkeypatch):
    monkeypatch.setattr(sizes, "limits", lambda _: Limits(4, 0))


def delete_by_force(monkeypatch):
    delete = Client.delete

    def forced(self, kind, key, **options):
        return delete(self, kind, key, **options | {"grace_seconds": 0})

    monkeypatch.setattr(Client, "delete", forced)


def evict_for_free(monkeypatch):
    monkeypatch.setattr("simulation.store.spend", lambda *_: None)


@pytest.mark.parametrize(
    ("plant", "symptom"),
    [
        (trust_a_lagging_cache, "too many pods|surge is exceeded|identity runs twice"),
        (count_a_pod_without_listing_it, "miscounted"),
        (surge_too_far, "surge is exceeded"),
        (delete_by_force, "identity runs twice"),
        (evict_for_free, "budget is broken"),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_a_planted_bug_is_found(monkeypatch, plant, symptom):
    plant(monkeypatch)
    assert any(re.search(symptom, fault) for seed in range(10) for fault in simulate(seed).faults)
