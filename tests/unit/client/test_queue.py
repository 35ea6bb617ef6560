import asyncio

import pytest

from wherry.client.backoff import Backoff
from wherry.client.queue import WorkQueue


async def test_a_key_stands_in_the_queue_once():
    queue = WorkQueue()
    for key in "abab":
        queue.add(key)
    assert (len(queue), await queue.take(), await queue.take(), len(queue)) == (2, "a", "b", 0)


async def test_a_key_added_while_it_is_worked_on_waits_for_that_worker():
    queue = WorkQueue()
    queue.add("a")
    await queue.take()
    queue.add("a")
    queue.add("b")
    assert await queue.take() == "b"
    queue.done("a")
    assert await queue.take() == "a"


async def test_a_failed_key_comes_back_and_the_earlier_of_two_times_holds():
    queue = WorkQueue(Backoff(0.001, 1))
    queue.add("a")
    queue.done(await queue.take(), failed=True)
    queue.add_after("a", 3600)
    assert await asyncio.wait_for(queue.take(), 30) == "a"


@pytest.mark.parametrize(
    ("failures", "seconds"), [(1, 10), (2, 20), (5, 160), (6, 300), (10**6, 300)]
)
def test_back_off_doubles_up_to_its_limit(failures, seconds):
    assert Backoff(10, 300).delay(failures) == seconds
