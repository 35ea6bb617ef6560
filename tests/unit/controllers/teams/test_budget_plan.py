from datetime import UTC, datetime, timedelta

import pytest

from wherry.api.times import format_time
from wherry.controllers.teams.budget_plan import failed, plan

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def ago(seconds):
    return format_time(NOW - timedelta(seconds=seconds))


def pod(name, ready=True, **metadata):
    conditions = [{"type": "Ready", "status": str(ready)}]
    metadata = {"name": name, "creationTimestamp": ago(999), **metadata}
    return {"metadata": metadata, "status": {"conditions": conditions}}


def budget(spec, **status):
    return {"metadata": {"generation": 1}, "spec": spec, "status": status}


@pytest.mark.parametrize(
    ("spec", "scale", "expected_desired_allowed"),
    [
        ({"minAvailable": 1}, 0, (5, 1, 2)),
        ({"minAvailable": 4}, 0, (5, 4, 0)),
        ({"minAvailable": "50%"}, 3, (3, 2, 1)),
        ({"maxUnavailable": "50%"}, 3, (3, 1, 2)),
        ({"maxUnavailable": 1}, 4, (4, 3, 0)),
        ({"maxUnavailable": 9}, 4, (4, 0, 3)),
        pytest.param({"maxUnavailable": 1}, 0, (0, 0, 0), id="no owner, so no measure"),
        ({}, 0, (0, 0, 0)),
    ],
)
def test_counts(spec, scale, expected_desired_allowed):
    pods = [*map(pod, "abc"), pod("sick", ready=False), pod("going", deletionTimestamp=ago(0))]
    status = plan(budget(spec), pods, scale, NOW).status
    counts = tuple(status[key] for key in ("expectedPods", "desiredHealthy", "disruptionsAllowed"))
    assert counts == expected_desired_allowed
    assert status["conditions"][0]["status"] == str(counts[2] > 0)


@pytest.mark.parametrize(
    ("now_there", "evicted_ago", "held", "allowed"),
    [
        pytest.param(pod("a"), 5, True, 0, id="a late cache does not give the eviction back"),
        pytest.param(pod("a", deletionTimestamp=ago(0)), 5, False, 0, id="seen to go"),
        pytest.param(pod("a", creationTimestamp=ago(1)), 5, False, 1, id="replaced by name"),
        pytest.param(pod("a"), 120, False, 1, id="the deletion never came"),
    ],
)
def test_an_eviction_on_its_way(now_there, evicted_ago, held, allowed):
    given = budget({"minAvailable": 1}, disruptedPods={"a": ago(evicted_ago)})
    todo = plan(given, [now_there, pod("b")], 0, NOW)
    assert (bool(todo.status["disruptedPods"]), todo.status["disruptionsAllowed"]) == (
        held,
        allowed,
    )
    assert todo.wake_at == (NOW + timedelta(seconds=115) if held else None)
    assert bool(todo.not_deleted) == (evicted_ago == 120)


def test_a_budget_that_cannot_be_counted_allows_nothing():
    status = failed(budget({}, disruptionsAllowed=3), "why", NOW)
    assert (status["disruptionsAllowed"], status["conditions"][0]["reason"]) == (0, "SyncFailed")
