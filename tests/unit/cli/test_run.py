"""The pod that the flags of `wherry run` describe."""

import pytest

from wherry.cli.exec import Console
from wherry.cli.run import Recipe
from wherry.failure import Failure


def test_flags_become_a_pod():
    overrides = '{"spec": {"nodeName": "node-1", "dnsPolicy": null}}'
    recipe = Recipe("a", ["A=b=c"], "80", restart="Never", command=True, overrides=overrides)
    pod = recipe.pod("web", ["sh", "-i"], Console(stdin=True))
    assert pod["metadata"] == {"name": "web", "labels": {"run": "web"}}
    container = {
        "name": "web",
        "image": "a",
        "command": ["sh", "-i"],
        "env": [{"name": "A", "value": "b=c"}],
        "ports": [{"containerPort": 80}],
        "stdin": True,
        "stdinOnce": True,
        "resources": {},
    }
    assert pod["spec"] == {
        "containers": [container],
        "restartPolicy": "Never",
        "nodeName": "node-1",
    }


@pytest.mark.parametrize(
    ("recipe", "problem"),
    [
        (Recipe(), "image"),
        (Recipe("a", env=["A"]), "invalid env: A"),
        (Recipe("a", port="http"), "invalid port"),
        (Recipe("a", restart="never"), "--restart"),
        (Recipe("a", overrides="{"), "not JSON"),
        (Recipe("a", overrides='{"metadata": null}'), "shape of a pod"),
    ],
)
def test_bad_flags(recipe, problem):
    with pytest.raises(Failure, match=problem):
        recipe.pod("web", [], Console())
