"""Scraping the pods that ask for it with `prometheus.io/scrape`, for the custom metrics API.

Each pod has at most one scrape under way, with limits on time and size, so a bad one costs the
others nothing. A pod whose last scrape failed has no values, and an Event that says why.
"""

import asyncio
import logging
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import aiohttp
from yarl import URL

from wherry.api.channels import port_number
from wherry.api.metrics import MOST_LISTED_METRICS, UP, SeriesReport, wants_scraping
from wherry.api.objects import annotations_of, key_of, name_of, namespace_of, uid_of
from wherry.api.selectors import Selector
from wherry.api.types import Pod
from wherry.client.instruments import Counter
from wherry.rules.pods import all_containers

from . import pretence
from .exposition import Exposition, Parser, ScrapeFailure, parse
from .kubelet import Kubelet
from .series import Scrape, Source, offers, totals
from .worker import PodWorker

log = logging.getLogger(__name__)

EVERY_SECONDS, MOST_SECONDS = 5, 4
KEPT_SCRAPES, KEPT_SECONDS = 3, 60  # A rate covers two intervals.
REMIND_EVERY = 120  # Failures. An Event expires after an hour.
PIECE_BYTES = 16 << 10
HEADERS = {"accept": "text/plain;version=0.0.4,*/*;q=0.1", "user-agent": "wherry-kubelet"}
SCRAPES = Counter("wherry_pod_scrapes_total", "Scrapes of pods for custom metrics.", "result")


@dataclass
class _Target:
    scrapes: Sequence[Scrape] = ()
    offers: Mapping[str, Source] = field(default_factory=dict)  # As of the last that worked.
    problem: str = "it has yet to be scraped"
    told: str = ""
    failures: int = 0
    busy: bool = False


class Scraper:
    """One for all the kubelets of a process."""

    def __init__(self, kubelets: Sequence[Kubelet]) -> None:
        self._kubelets = kubelets
        self._targets: dict[PodWorker, _Target] = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                known, self._targets = self._targets, {}
                for kubelet in self._kubelets:
                    for worker in kubelet.workers.values():
                        if worker.is_annotated and _is_target(worker):
                            target = self._targets[worker] = known.get(worker) or _Target()
                            if not target.busy:
                                tasks.create_task(self._visit(kubelet, worker, target))
                await asyncio.sleep(EVERY_SECONDS)

    def names(self) -> list[str]:
        """The pods with the fewest come first, so that none can crowd out the others."""
        names: dict[str, None] = {}
        for offered in sorted((each.offers for each in self._targets.values()), key=len):
            if len(names) < MOST_LISTED_METRICS:
                names |= dict.fromkeys(offered)
        return list(names)[:MOST_LISTED_METRICS]

    def report(
        self, namespace: str, metric: str, selector: Selector, by: str
    ) -> list[SeriesReport]:
        return [
            _report(worker.pod, target, metric, selector, by)
            for worker, target in self._targets.items()
            if namespace_of(worker.pod) == namespace
        ]

    async def _visit(self, kubelet: Kubelet, worker: PodWorker, target: _Target) -> None:
        target.busy, where = True, ""
        try:
            if kubelet.runtime.simulated:
                found = parse(annotations_of(worker.pod).get(pretence.METRICS, "").encode())
            else:
                own = worker.facts.sandbox.address if worker.facts.sandbox else ""
                url = scrape_url(worker.pod, own or kubelet.settings.address)
                where = f" {url}"
                found = await fetch(url)
        except ScrapeFailure as error:
            SCRAPES.add("failure")
            target.problem, target.failures = f"cannot scrape{where}: {error}", target.failures + 1
            # Not at the first failure: a program that has just started does not listen yet.
            if target.failures > 1 and (
                target.problem != target.told or target.failures % REMIND_EVERY == 0
            ):
                target.told = target.problem
                kubelet.context.events.warning(worker.pod, "FailedScrape", target.problem)
        except Exception:  # One odd pod must not end the kubelet.
            log.exception("scraping %s failed", key_of(worker.pod))
            target.problem = "scraping failed; the kubelet's log has the cause"
        else:
            SCRAPES.add("success")
            now = time.time()
            recent = [each for each in target.scrapes if 0 < now - each.at < KEPT_SECONDS]
            target.scrapes = [*recent, Scrape(now, found.values)][-KEPT_SCRAPES:]
            target.offers, target.problem, target.told, target.failures = offers(found), "", "", 0
        finally:
            target.busy = False


def scrape_url(pod: Pod, address: str) -> URL:
    """Whatever the annotations say, it leads to the pod's own address."""
    scheme, port, path = (
        annotations_of(pod).get(f"prometheus.io/{each}", "").strip()
        for each in ("scheme", "port", "path")
    )
    if scheme.lower() not in ("", "http", "https"):
        raise ScrapeFailure(f"prometheus.io/scheme must be http or https, not {scheme[:40]!r}")
    declared = (
        each["containerPort"]
        for container in all_containers(pod["spec"])
        for each in container.get("ports", ())
        if port in ("", each.get("name")) and each.get("protocol", "TCP") == "TCP"
    )
    if not (number := port_number(port) or next(declared, None)):
        raise ScrapeFailure(
            f"prometheus.io/port is {port[:40]!r}, and must be a number or one of the pod's ports"
            if port
            else "the pod declares no port, so set prometheus.io/port"
        )
    path, _, query = (path or "/metrics").partition("?")
    return URL.build(
        scheme=scheme.lower() or "http",
        host=address,
        port=number,
        path="/" + path.removeprefix("/"),
        query_string=query,
    )


async def fetch(url: URL, seconds: float = MOST_SECONDS) -> Exposition:
    """No redirect is followed, nothing is decompressed, and no certificate is checked."""
    parser = Parser()
    try:
        async with (
            asyncio.timeout(seconds),
            aiohttp.ClientSession(
                skip_auto_headers=["accept-encoding"], auto_decompress=False
            ) as http,
            http.get(url, headers=HEADERS, ssl=False, allow_redirects=False) as reply,
        ):
            if reply.status != 200:
                raise ScrapeFailure(f"it answered with status {reply.status}")
            async for piece in reply.content.iter_chunked(PIECE_BYTES):
                parser.feed(piece)
                await asyncio.sleep(0)  # A pod that talks fast must not hold the loop.
    except TimeoutError:
        raise ScrapeFailure(f"no whole answer came within the limit of {seconds:g} s") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        cause = getattr(error, "os_error", error)
        if isinstance(cause, ConnectionError) and cause.errno:
            raise ScrapeFailure(os.strerror(cause.errno).lower()) from error
        raise ScrapeFailure(f"the answer is no proper HTTP: {str(error)[:120]!r}") from error
    return parser.finish()


def _is_target(worker: PodWorker) -> bool:
    is_running = worker.status.get("phase") == "Running" and not worker.facts.ending
    return is_running and wants_scraping(worker.pod)


def _report(pod: Pod, target: _Target, metric: str, selector: Selector, by: str) -> SeriesReport:
    scrapes, problem, source = target.scrapes, target.problem, target.offers.get(metric)
    if metric == UP:
        scrapes, problem = [Scrape(time.time(), {UP: {"": int(not problem)}})], ""
        source = Source(UP, as_rate=False)
    is_rate = bool(source and source.as_rate)
    if is_rate and len(scrapes) < 2:
        problem = problem or "a rate needs a second scrape, which is due within seconds"
    return {
        "name": name_of(pod),
        "uid": uid_of(pod),
        "at": scrapes[-1].at if scrapes else 0,
        "window_seconds": scrapes[-1].at - scrapes[0].at if is_rate else 0,
        "offered": source is not None,
        "totals": totals(scrapes, source, selector, by) if source and not problem else {},
        "problem": problem,
    }
