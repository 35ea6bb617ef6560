"""What can be checked of the docs without a cluster. tests/cluster/test_tour.py does the rest."""

import re
import textwrap
from urllib.parse import unquote, urlsplit

import pytest
from support.clusters import ROOT
from support.manual import Step, anchors, blocks, links, missing, steps

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")])
TOUR = ROOT / "docs/tour.md"


def test_every_relative_link_leads_to_a_file_and_every_anchor_to_a_heading():
    broken = []
    for page in PAGES:
        for link in (link for link in map(urlsplit, links(page)) if not link.scheme):
            target = page.parent / unquote(link.path) if link.path else page
            if not target.exists() or (link.fragment and link.fragment not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link.geturl()}")
    assert broken == []


def test_the_code_that_the_tour_quotes_or_names_is_there():
    (quoted,) = blocks(TOUR, "python")
    assert (
        textwrap.indent(quoted, " " * 8) in (ROOT / "examples/controller/websites.py").read_text()
    )
    named = re.findall(r"`(\w+)` in\s\[.*?\]\((.*?\.py)\)", TOUR.read_text())
    assert named
    for function, path in named:
        assert f"def {function}(" in (TOUR.parent / path).read_text()


def test_commands_are_told_from_their_comments_and_output(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```console\n$ a '#\n b'  # It's so\none\n$ c\n```\n```sh\n$ d\n```\n")
    assert steps(page) == [Step("a '#\n b'", ["one"]), Step("c", [])]


@pytest.mark.parametrize(
    ("shown", "matches"),
    [
        pytest.param(["pod/web-x7z2q Running 1m5s node-3"], True, id="names and ages vary"),
        pytest.param(["...", "pod/web-x7z2q ... node-1"], True, id="dots stand for anything"),
        pytest.param(["pod/web-x7z2q Pending"], False, id="words count"),
        pytest.param(["ready: 3"], False, id="so do numbers"),
        pytest.param(["Running ... ready"], False, id="dots stay in their line"),
        pytest.param(["ready: 2", "ready: 2"], False, id="a line is matched once"),
    ],
)
def test_shown_output_is_compared_with_real_output(shown, matches):
    assert (not missing(shown, "pod/web-bcdfg   Running   5s   node-1\nready: 2\n")) == matches
