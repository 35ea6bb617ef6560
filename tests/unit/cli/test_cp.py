"""`wherry cp` without a pod: what its arguments mean, and what an archive may do here."""

import io
import tarfile

import pytest

from wherry.cli.cp import Place, parse_place, split_remote
from wherry.cli.unpacking import unpack
from wherry.failure import Failure


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("file", Place("file")),
        ("./a:b", Place("./a:b")),
        ("web:/a:b", Place("/a:b", "web")),
        ("shop/web:a", Place("a", "web", "shop")),
    ],
)
def test_places(text, place):
    assert parse_place(text) == place


@pytest.mark.parametrize("text", ["", "web:", ":a", "a/b/c:d"])
def test_bad_places(text):
    with pytest.raises(Failure):
        parse_place(text)


@pytest.mark.parametrize(
    ("path", "parts"),
    [
        ("/tmp/a/", ("/tmp", "./a")),
        ("-x/--help", ("./-x", "./--help")),
        ("/", ("/", ".")),
        ("/tmp/..", ("/tmp/..", ".")),
    ],
)
def test_no_path_becomes_a_flag_of_tar(path, parts):
    assert split_remote(path) == parts


def test_nothing_in_an_archive_leads_outside_the_target(tmp_path):
    target, outside = tmp_path / "target", tmp_path / "outside"
    target.mkdir()
    outside.mkdir()
    (outside / "secret").write_text("mine")
    (target / "old-link").symlink_to(outside)
    harmless = [
        ("./top/program", tarfile.REGTYPE, ""),
        ("./top/copy", tarfile.LNKTYPE, "./top/program"),
        ("./top/link/secret", tarfile.REGTYPE, ""),
    ]
    harmful = [
        ("./top/stolen", tarfile.LNKTYPE, str(outside / "secret")),
        ("./top/link", tarfile.SYMTYPE, str(outside)),
        ("./top/../outside/secret", tarfile.REGTYPE, ""),
        (str(outside / "secret"), tarfile.REGTYPE, ""),
        ("./topper", tarfile.REGTYPE, ""),
        ("./top/old-link/secret", tarfile.REGTYPE, ""),
        ("./top/pipe", tarfile.FIFOTYPE, ""),
    ]
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, kind, link in harmful + harmless:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname, entry.mode = kind, link, 0o6755
            entry.size = 6 * entry.isfile()
            archive.addfile(entry, io.BytesIO(b"theirs"))
    packed.seek(0)
    with tarfile.open(fileobj=packed) as archive:
        assert len(list(unpack(archive, "./top", target))) == len(harmful)
    assert [each.read_text() for each in outside.iterdir()] == ["mine"]
    assert {each.name for each in target.iterdir()} == {"old-link", "program", "copy", "link"}
    assert (target / "copy").read_text() == (target / "link/secret").read_text() == "theirs"
    assert (target / "program").stat().st_mode & 0o7100 == 0o100
