"""A node's pods take turns to report, and one that has waited sends only its newest status."""

import asyncio

from wherry.kubelet.reporter import Reporter


class SlowApi:
    def __init__(self):
        self.asked, self.may_answer = asyncio.Queue(), asyncio.Event()

    async def replace(self, _, pod, subresource):
        self.asked.put_nowait((pod["metadata"]["name"], pod[subresource]["phase"]))
        await self.may_answer.wait()
        return pod


async def test_a_pod_waits_its_turn_and_then_tells_the_latest():
    api, turns, stored = SlowApi(), asyncio.Semaphore(2), []
    reporters = {name: Reporter(api, turns, stored.append) for name in "abc"}
    async with asyncio.timeout(30), asyncio.TaskGroup() as tasks:
        for name, reporter in reporters.items():
            reporter.want({"metadata": {"name": name}}, {"phase": "Pending"})
            tasks.create_task(reporter.send())
        assert [await api.asked.get(), await api.asked.get()] == [
            ("a", "Pending"),
            ("b", "Pending"),
        ]
        assert api.asked.empty()
        reporters["c"].want({"metadata": {"name": "c"}}, {"phase": "Running"})
        api.may_answer.set()
        assert await api.asked.get() == ("c", "Running")
    assert len(stored) == 3
