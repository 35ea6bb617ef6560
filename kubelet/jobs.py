"""The background work of one pod: at most one job for each subject, and a back-off after failure.

A finished job counts as running until `reap`. The worker reaps, then looks at the runtime, then
plans, so it never sees a job as done without also seeing what the job did.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from datetime import timedelta

from wherry.api import times
from wherry.client.backoff import Backoff

from .facts import Setback

log = logging.getLogger(__name__)

RETRY = Backoff(first_seconds=0.5, most_seconds=10)
PULL_RETRY = Backoff(first_seconds=10, most_seconds=300)


class Thwarted(Exception):
    """A job failed in a way that has a reason in Kubernetes' words."""

    def __init__(self, reason: str, cause: object) -> None:
        super().__init__(str(cause))
        self.reason = reason


class Jobs:
    def __init__(self, tasks: asyncio.TaskGroup, on_done: Callable[[], None]) -> None:
        self.setbacks: dict[str, Setback] = {}
        self._tasks, self._on_done = tasks, on_done
        self._running: dict[str, asyncio.Task[None]] = {}

    @property
    def subjects(self) -> Collection[str]:
        return self._running.keys()

    def ensure(self, subject: str, work: Callable[[], Awaitable[object]]) -> None:
        if subject not in self._running:
            task = self._tasks.create_task(self._attempt(subject, work), name=subject)
            task.add_done_callback(lambda _: self._on_done())
            self._running[subject] = task

    def cancel(self, subject: str) -> None:
        if task := self._running.get(subject):
            task.cancel()

    def reap(self) -> list[str]:
        done = [subject for subject, task in self._running.items() if task.done()]
        for subject in done:
            del self._running[subject]
        return done

    def hurry(self, reasons: Collection[str]) -> None:
        """What caused such setbacks may be gone, so try again at once."""
        for subject, setback in self.setbacks.items():
            if setback.reason in reasons:
                self.setbacks[subject] = replace(setback, retry_at=setback.at)

    async def _attempt(self, subject: str, work: Callable[[], Awaitable[object]]) -> None:
        try:
            if setback := self.setbacks.get(subject):  # No job is repeated in a tight loop.
                await asyncio.sleep((setback.retry_at - times.now()).total_seconds())
            await work()
        except Thwarted as error:
            self._set_back(subject, error.reason, str(error))
        except Exception as error:
            log.warning("%s failed: %s", subject, error, exc_info=log.isEnabledFor(logging.DEBUG))
            self._set_back(subject, "RunContainerError", str(error) or repr(error))
        else:
            self.setbacks.pop(subject, None)

    def _set_back(self, subject: str, reason: str, message: str) -> None:
        last, now = self.setbacks.get(subject), times.now()
        failures = last.failures + 1 if last and last.reason == reason else 1
        delay = (PULL_RETRY if reason == "ErrImagePull" else RETRY).delay(failures)
        retry_at = now + timedelta(seconds=delay)
        self.setbacks[subject] = Setback(reason, message, now, retry_at, failures)
