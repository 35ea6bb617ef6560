"""The requests of the cluster's own components take turns, and no user waits for them."""

import asyncio

import pytest

from wherry.api.errors import TooManyRequests
from wherry.api.extensions import SIMULATORS_GROUP
from wherry.apiserver import lanes
from wherry.apiserver.call import User
from wherry.apiserver.lanes import Lane, lane_for
from wherry.apiserver.target import parse_target

NODE = User("system:node:node-1", ("system:nodes",))
SIMULATOR, ADMIN = User("simulator", (SIMULATORS_GROUP,)), User("admin", ("system:masters",))
CONTROLLERS, SCHEDULER = User("system:kube-controller-manager"), User("system:kube-scheduler")


@pytest.mark.parametrize(
    ("user", "rest", "body_bytes", "lane"),
    [
        pytest.param(NODE, "pods/web/status", 3000, "nodes", id="a kubelet's status"),
        pytest.param(NODE, "events", 600, "node-events", id="a kubelet's Event"),
        pytest.param(SIMULATOR, "events", 600, "node-events", id="a simulated node's"),
        pytest.param(NODE, "pods/web/status", 1 << 20, None, id="too large to keep waiting"),
        pytest.param(SCHEDULER, "pods/web/binding", 200, "pods", id="a step of a pod's start"),
        pytest.param(CONTROLLERS, "endpoints", 600, "controllers", id="a controller's other work"),
        pytest.param(SCHEDULER, "events", 600, "controllers", id="not behind all nodes' Events"),
        pytest.param(ADMIN, "events", 600, None, id="a user's Event"),
    ],
)
def test_who_waits_where(user, rest, body_bytes, lane):
    target = parse_target("POST", f"/api/v1/namespaces/default/{rest}", {})
    assert lane_for(user, target, body_bytes) == lane


class Visitors:
    def __init__(self, seats):
        self.lane, self.seated, self.may_leave = Lane(seats), [], asyncio.Event()

    async def come(self, *names):
        tasks = [asyncio.create_task(self._visit(name)) for name in names]
        await asyncio.sleep(0)
        return tasks

    async def _visit(self, name):
        async with self.lane.seat():
            self.seated.append(name)
            await self.may_leave.wait()


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(lanes, "MOST_SEATED_SECONDS", 3600)


async def test_the_rest_wait_in_order_and_one_who_gives_up_costs_no_seat(patient):
    visitors = Visitors(seats=2)
    tasks = await visitors.come(*"abcde")
    assert (visitors.seated, visitors.lane.waiting) == (["a", "b"], 3)
    tasks[0].cancel()
    tasks[3].cancel()
    visitors.may_leave.set()
    await asyncio.wait(tasks)
    assert (visitors.seated, visitors.lane.waiting) == (["a", "b", "c", "e"], 0)
    visitors.may_leave.clear()
    tasks = await visitors.come(*"fgh")
    assert visitors.seated[4:] == ["f", "g"]
    visitors.may_leave.set()
    await asyncio.gather(*tasks)


async def test_one_who_is_held_up_elsewhere_gives_up_the_seat_once(monkeypatch):
    monkeypatch.setattr(lanes, "MOST_SEATED_SECONDS", 0)
    visitors = Visitors(seats=1)
    tasks = await visitors.come(*"abc")
    async with asyncio.timeout(30), visitors.lane.seat():
        assert visitors.seated == ["a", "b", "c"]
    visitors.may_leave.set()
    await asyncio.gather(*tasks)
    monkeypatch.setattr(lanes, "MOST_SEATED_SECONDS", 3600)
    visitors.may_leave.clear()
    tasks = await visitors.come(*"de")
    assert visitors.seated[3:] == ["d"]
    visitors.may_leave.set()
    await asyncio.gather(*tasks)


@pytest.mark.parametrize("limit", ["MOST_WAITING", "MOST_WAIT_SECONDS"])
async def test_a_queue_is_bounded_in_length_and_in_time(monkeypatch, patient, limit):
    monkeypatch.setattr(lanes, limit, 0)
    visitors = Visitors(seats=1)
    first, second = await visitors.come(*"ab")
    with pytest.raises(TooManyRequests):
        await second
    visitors.may_leave.set()
    await first
    assert (visitors.seated, visitors.lane.waiting) == (["a"], 0)
