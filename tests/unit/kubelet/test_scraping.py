"""Reading what pods serve: the format, the limits, the names and the rates."""

import asyncio
import math
import random
from contextlib import asynccontextmanager, suppress

import pytest
from prometheus_client import CollectorRegistry, Gauge, generate_latest
from yarl import URL

from wherry.api.selectors import parse_labels
from wherry.kubelet.exposition import Parser, ScrapeFailure, labels_in, parse
from wherry.kubelet.scraping import fetch, scrape_url
from wherry.kubelet.series import Scrape, offers, totals

OK = b"HTTP/1.0 200 OK\r\n\r\n"


@pytest.mark.parametrize(
    ("body", "values"),
    [
        pytest.param(b"a 1", {"a": {"": 1}}, id="no last newline"),
        pytest.param(
            b"\xef\xbb\xbfa 1\r\n\r\n b 2\r\n", {"a": {"": 1}, "b": {"": 2}}, id="BOM, CRLF"
        ),
        pytest.param(b"a{} -1e3 1700000000\n", {"a": {"": -1000}}, id="a timestamp"),
        pytest.param(b'a{b="} 2",} +Inf', {"a": {'b="} 2",': math.inf}}, id="a brace in a label"),
        pytest.param(b'a 1 # {trace="x"} 1\n# EOF\n', {"a": {"": 1}}, id="OpenMetrics"),
        pytest.param(b"", {}, id="nothing"),
    ],
)
def test_what_is_read(body, values):
    assert parse(body).values == values


@pytest.mark.parametrize("seed", range(20))
def test_it_reads_what_prometheus_library_writes_however_it_is_cut(seed):
    dice, registry, parser = random.Random(seed), CollectorRegistry(), Parser()
    gauge = Gauge("a", "b", ["c"], registry=registry)
    wanted = {"".join(dice.choices('x"\\n\n,{}= é', k=6)): dice.random() for _ in range(20)}
    for label, value in wanted.items():
        gauge.labels(label).set(value)
    body, step = generate_latest(registry), dice.randint(1, 50)
    for start in range(0, len(body), step):
        parser.feed(body[start : start + step])
    assert {labels_in(k)["c"]: v for k, v in parser.finish().values["a"].items()} == wanted


@asynccontextmanager
async def server(head, piece=b""):
    """It says `head`, and then `piece` for ever. With None it falls silent."""

    async def serve(reader, writer):
        with suppress(ConnectionError):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(head)
            while piece:
                writer.write(piece)
                await writer.drain()
            if piece is None:
                await reader.read()
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as listener:
        yield URL(f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/metrics")


@pytest.mark.parametrize(
    ("head", "piece", "why"),
    [
        (OK + b"a 1\n\n<html>\n", b"", "line 3 is not in Prometheus' format: '<html>'"),
        (OK + b"a one\n", b"", "line 1 is not in Prometheus' format"),
        (OK + b"a1\n", b"", "line 1 is not in Prometheus' format"),
        (OK + b"\x1f\x8b\x1b[2J\n", b"", r"format: .*\\x1b"),
        (OK, b"\n" * 9999, "the body is longer than the limit of 2 MiB"),
        (OK, b"x" * 9999, "line 1 is longer than the limit of 16 KiB"),
        (OK, b"a 1\n" * 999, "more series than the limit of 5000"),
        (OK, b"#\n" * 999, "more comments than the limit of 15000"),
        (b"HTTP/1.0 302 Found\r\nlocation: /other\r\n\r\n", b"", "it answered with status 302"),
        (b"nonsense\r\n\r\n", b"", "the answer is no proper HTTP"),
        (b"HTTP/1.0 200 OK\r\ncontent-length: 99\r\n\r\na 1\n", b"", "no proper HTTP"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
async def test_a_bad_answer_is_cut_off_with_a_reason(head, piece, why):
    async with server(head, piece) as url:
        with pytest.raises(ScrapeFailure, match=why):
            await fetch(url, seconds=30)


async def test_a_slow_answer_is_cut_off_and_a_closed_port_is_named():
    async with server(OK + b"a 1\n", None) as url:
        with pytest.raises(ScrapeFailure, match=r"within the limit of 0\.1 s"):
            await fetch(url, seconds=0.1)
    with pytest.raises(ScrapeFailure, match="connection refused"):
        await fetch(url)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, "http://10.244.1.2:8080/metrics"),
        ({"port": "admin", "path": "stats?as=text"}, "http://10.244.1.2:9000/stats?as=text"),
        ({"port": "1", "scheme": "HTTPS", "path": "@x/a b"}, "https://10.244.1.2:1/@x/a%20b"),
        ({"port": "70000"}, "must be a number or one of the pod's ports"),
        ({"scheme": "ftp"}, "must be http or https"),
    ],
)
def test_where_a_pod_is_scraped(given, expected):
    ports = [{"containerPort": 8080}, {"containerPort": 9000, "name": "admin"}]
    annotations = {f"prometheus.io/{key}": value for key, value in given.items()}
    pod = {"metadata": {"annotations": annotations}, "spec": {"containers": [{"ports": ports}]}}
    try:
        outcome = str(scrape_url(pod, "10.244.1.2"))
    except ScrapeFailure as failure:
        outcome = str(failure)
    assert expected in outcome


@pytest.mark.parametrize(
    ("text", "plain", "rates"),
    [
        ("queue 1", "queue", ""),
        ("hits_total 1", "", "hits hits_per_second"),
        ("cpu_seconds_total 1", "", "cpu cpu_seconds cpu_seconds_per_second"),
        ("# TYPE hits counter\nhits 1", "", "hits hits_per_second"),
        ("# TYPE jobs_total gauge\njobs_total 1", "jobs_total", ""),
        ("jobs 1\njobs_total 1", "jobs", "jobs_per_second"),
        ("# TYPE t histogram\nt_count 1", "t_count", "t_count_per_second"),
    ],
)
def test_the_names_that_a_pod_offers(text, plain, rates):
    found = {name: source.as_rate for name, source in offers(parse(text.encode())).items()}
    assert found == dict.fromkeys(plain.split(), False) | dict.fromkeys(rates.split(), True)


@pytest.mark.parametrize(
    ("texts", "selector", "by", "expected"),
    [
        pytest.param(["a_total 10", "a_total 20", "a_total 60"], "", "", {"": 5}, id="a rate"),
        pytest.param(["a_total 90", "a_total 100", "a_total 10"], "", "", {"": 2}, id="a reset"),
        pytest.param(["", 'a_total{code="500"} 10'], "", "", {"": 2}, id="a new series"),
        pytest.param(["a_total 10"], "", "", {}, id="one scrape is no rate"),
        pytest.param(['a{q="x"} 1\na{q="y"} 2\na 4'], "q!=x", "", {"": 6}, id="chosen"),
        pytest.param(['a{q="x"} 1\na{q="y"} 2'], "", "q", {"x": 1, "y": 2}, id="by a label"),
        pytest.param(['a{q="x"} NaN\na{q="y"} +Inf\na 1e300'], "", "", {}, id="no number"),
    ],
)
def test_a_pods_value(texts, selector, by, expected):
    read = [parse(text.encode()) for text in texts]
    scrapes = [Scrape(5 * index, each.values) for index, each in enumerate(read)]
    assert totals(scrapes, offers(read[-1])["a"], parse_labels(selector), by) == expected
