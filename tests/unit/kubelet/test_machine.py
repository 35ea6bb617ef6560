"""The parts of the real runtime that need neither Docker nor root."""

import asyncio
import os
import threading
from contextlib import aclosing
from itertools import count
from pathlib import Path

import pytest

from wherry.kubelet.linux.documents import CONTAINER_NAME, run_from
from wherry.kubelet.linux.engine import MOST_BUFFERED, in_thread, stream
from wherry.kubelet.linux.storage import PodFolders, open_inside, write_atomically
from wherry.kubelet.runtime import File, RuntimeFailure

NEVER, THEN = "0001-01-01T00:00:00Z", "2030-01-01T00:00:00.123456789Z"


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ({"Status": "exited", "ExitCode": 137}, (137, "Error")),
        ({"Status": "exited", "ExitCode": 137, "OOMKilled": True}, (137, "OOMKilled")),
        ({"Status": "exited", "ExitCode": 0}, (0, "Completed")),
        ({"Status": "created", "Error": "no such file"}, (128, "StartError")),
        ({"Status": "created"}, None),
    ],
)
def test_how_a_container_ended(state, expected):
    usual = {"Running": False, "OOMKilled": False, "StartedAt": NEVER, "FinishedAt": NEVER}
    config = {"Labels": {CONTAINER_NAME: "main"}}
    run = run_from(
        {"Id": "1", "Image": "i", "Created": THEN, "Config": config, "State": usual | state}
    )
    assert (run and (run.exit.code, run.exit.reason)) == expected
    assert not run or run.exit.at.year == 2030


async def test_hung_calls_time_out_and_hold_up_no_other():
    release = threading.Event()
    hung = [asyncio.create_task(in_thread(release.wait)) for _ in range(100)]
    try:
        with pytest.raises(RuntimeFailure, match="did not answer"):
            await in_thread(release.wait, seconds=0.01)
        assert await in_thread(lambda: 7) == 7
    finally:
        release.set()
        await asyncio.gather(*hung)


async def test_a_stream_keeps_its_order_and_does_not_outrun_its_reader():
    source, taken = count(), []
    async with aclosing(stream(lambda: source)) as batches:
        while len(taken) < 1000:
            taken += await anext(batches)
    assert taken == list(range(len(taken)))
    assert next(source) <= len(taken) + MOST_BUFFERED + 2


def test_a_volume_changes_as_a_whole(tmp_path):
    write_atomically(tmp_path, {"kept": File(b"1"), "deep/dropped": File(b"1")}, None)
    first = (tmp_path / "..data").readlink()
    write_atomically(tmp_path, {"kept": File(b"2", 0o400), "added": File(b"3")}, None)
    second = (tmp_path / "..data").readlink()
    assert first != second
    assert {each.name for each in tmp_path.iterdir()} == {"kept", "added", "..data", second.name}
    assert (tmp_path / "kept").readlink() == Path("..data/kept")
    assert ((tmp_path / "kept").read_text(), (tmp_path / "kept").stat().st_mode & 0o777) == (
        "2",
        0o400,
    )


def test_a_sub_path_follows_links_only_within_its_volume(tmp_path):
    (volume := tmp_path / "volume").mkdir()
    (outside := tmp_path / "outside").mkdir()
    (volume / "in").symlink_to(".")
    (volume / "out").symlink_to(outside)
    os.close(open_inside(volume, "in/made/here"))
    assert (volume / "made/here").is_dir()
    for path in "out", "out/new", "../outside", str(outside):
        with pytest.raises(RuntimeFailure):
            open_inside(volume, path)
    assert not list(outside.iterdir())


def test_no_name_leads_out_of_the_folder_of_a_pod(tmp_path):
    for name in "..", "a/b", "":
        with pytest.raises(RuntimeFailure, match="cannot name a file"):
            PodFolders(tmp_path).folder("uid", name, None, None)
