import random
from itertools import pairwise

import pytest
from support.kubelet import a_pod, a_run, at

from wherry.api.errors import BadRequest
from wherry.kubelet.linux.frames import LogDecoder
from wherry.kubelet.logs import parse_request, run_to_read
from wherry.kubelet.runtime import LogQuery


@pytest.mark.parametrize("seed", range(10))
def test_frames_and_long_lines_are_joined_wherever_the_stream_is_cut(seed):
    frames = [
        (1, "T1 é-one"),
        (1, "T1 two half\n"),
        (2, "T2 error\n"),
        (1, "T3 " + "x" * 300 + "\n"),
    ]
    data = b"".join(
        bytes([kind, 0, 0, 0]) + len(text.encode()).to_bytes(4) + text.encode()
        for kind, text in frames
    )
    cuts = [0, *sorted(random.Random(seed).sample(range(len(data)), 150)), len(data)]
    decoder = LogDecoder(tty=False, timestamps=True)
    output = b"".join(decoder.feed(data[a:b]) for a, b in pairwise(cuts))
    assert output.decode() == "T1 é-onetwo half\nT2 error\nT3 " + "x" * 300 + "\n"


def test_options():
    request = parse_request({"follow": "true", "sinceSeconds": "5", "tailLines": "0"}, at(9))
    assert request.query == LogQuery(follow=True, since=at(4), tail_lines=0)
    assert parse_request({"sinceSeconds": "9" * 18}, at(0)).query.since.year == 1970


@pytest.mark.parametrize(
    "options",
    [{"tailLines": "-1"}, {"limitBytes": "0"}, {"sinceSeconds": "²"}, {"sinceTime": "2030-01-01"}],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(BadRequest, match=next(iter(options))):
        parse_request(options, at(0))


def test_which_run_is_read():
    def read(runs, previous, **state):
        status = {"containerStatuses": [{"name": "main", "state": state}]}
        return run_to_read(a_pod(), status, "main", runs, previous).attempt

    crashed = [a_run(code=1, attempt=1), a_run(code=1)]
    assert read([a_run(attempt=1), a_run(code=1)], previous=True) == 0
    assert read(crashed, previous=True, waiting={"reason": "CrashLoopBackOff"}) == 1
    with pytest.raises(BadRequest, match="previous terminated container"):
        read([a_run()], previous=True)
    with pytest.raises(BadRequest, match="is waiting to start: trying and failing to pull image"):
        read([], previous=False, waiting={"reason": "ImagePullBackOff"})
