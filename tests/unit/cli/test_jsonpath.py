import random
from contextlib import suppress

import pytest

from wherry.cli.jsonpath import Template
from wherry.failure import Failure

TREE = {"l": [{"k": "a", "n": 1}, {"k": "b}", "n": 2, "on": True}], "a.b/c": "é"}


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("<{.l[*].k}>", "<a b}>"),
        ("{$.l[-1].on}{.absent.deeper}", "true"),
        ("{.l[0]}", '{"k":"a","n":1}'),
        ("{.l[1:].n} {.l[1,0].n} {..n}", "2 2 1 1 2"),
        ('{.l[?(@.k=="b}")].n} {.l[?(@.n < 2)].k} {.l[?(@.on)].n}', "2 a 2"),
        ("{.a\\.b/c}{['a.b/c']}{['a\\.b/c']}", "ééé"),
        ("{.l[0]['k','n']}", "a 1"),
        ('{range .l[*]}{.n}{"→\\n"}{end}', "1→\n2→\n"),
    ],
)
def test_render(template, text):
    assert Template(template).render(TREE) == text


@pytest.mark.parametrize(
    "template", ["{.l", "{end}", "{.l[x]}", "{.l[2]}", "{l}", "{.l[?(@.k<1)]}", "{....l}"]
)
def test_faults_are_failures(template):
    with pytest.raises(Failure):
        Template(template).render(TREE)


def test_no_template_crashes():
    rng, rendered = random.Random(1), []
    pieces = [*".[]*,:'\"@$ }{", "l", "0", "-1", "[?(", ")]", "==", "range ", "end"]
    for _ in range(5000):
        with suppress(Failure):
            rendered.append(Template("{" + "".join(rng.choices(pieces, k=4)) + "}").render(TREE))
    assert any(rendered)
