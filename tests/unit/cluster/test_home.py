import os

import pytest

from wherry.cluster import home as homes
from wherry.cluster import kubeconfigs
from wherry.cluster.home import Home, default_kubeconfig, find_home, home_for
from wherry.cluster.settings import Settings
from wherry.failure import Failure


@pytest.fixture(autouse=True)
def _a_new_user(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("WHERRY_HOME", raising=False)
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    monkeypatch.setattr(homes, "__file__", str(tmp_path / "installed/wherry/cluster/home.py"))
    monkeypatch.chdir(tmp_path)


def made(home):
    home.save(Settings(home.name))
    home.kubeconfig.touch()
    return home


@pytest.mark.parametrize(
    ("names", "expected"),
    [([], None), (["a"], "a"), (["a", "b"], None), (["a", "wherry"], "wherry")],
)
def test_the_default_cluster(names, expected):
    kubeconfig = {name: made(home_for(name)).kubeconfig for name in names}
    assert default_kubeconfig() == kubeconfig.get(expected)


def test_composes_cluster_is_found_from_below_the_checkout(tmp_path, monkeypatch):
    composed = made(Home(tmp_path / "checkout/.wherry/wherry"))
    (below := tmp_path / "checkout/examples").mkdir()
    monkeypatch.chdir(below)
    assert default_kubeconfig() == composed.kubeconfig


def test_of_two_with_one_name_the_later_counts(tmp_path):
    both = made(home_for("wherry")), made(Home(tmp_path / ".wherry/wherry"))
    for earlier, later in both, both[::-1]:
        os.utime(earlier.path / "cluster.json", (1, 1))
        os.utime(later.path / "cluster.json", (2, 2))
        assert find_home(None) == later


def test_another_users_folder_is_not_trusted(tmp_path, monkeypatch):
    made(Home(tmp_path / ".wherry/wherry"))
    monkeypatch.setattr(os, "getuid", lambda: -1)
    assert default_kubeconfig() is None


def test_a_wrong_or_missing_name_lists_the_clusters():
    made(home_for("a")), made(home_for("b"))
    for name in None, "c", "":
        with pytest.raises(Failure, match="a, b"):
            find_home(name)


@pytest.mark.parametrize("name", ["", ".", "..", "a/b", "/etc", "a\n", "-a"])
def test_no_name_leads_out_of_the_folder(name):
    with pytest.raises(Failure, match="cannot be a cluster's name"):
        home_for(name)


@pytest.mark.parametrize("text", ["{", "[]", '{"from_the_future": 1}'])
def test_a_damaged_record_is_explained(text):
    home = made(home_for("a"))
    (home.path / "cluster.json").write_text(text)
    with pytest.raises(Failure, match="wherry down --name a"):
        home.load()


def test_one_change_at_a_time():
    home = home_for("a")
    with home.locked(), pytest.raises(Failure, match="another wherry command"), home.locked():
        pass


def test_merging_keeps_the_users_own_entries():
    def config(name):
        sections = {section: [{"name": name}] for section in kubeconfigs.SECTIONS}
        return {"current-context": name, **sections}

    theirs = {**config("work"), "preferences": {"colors": True}}
    both = kubeconfigs.merged(theirs, config("wherry"))
    assert both["current-context"] == "wherry"
    assert kubeconfigs.merged(both, config("wherry")) == both
    assert kubeconfigs.without(both, "wherry") == {**theirs, "current-context": ""}


@pytest.mark.parametrize("text", ["a: [", "- a", "users: 3"])
def test_a_broken_kubeconfig_is_left_alone(text, tmp_path):
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/config").write_text(text)
    with pytest.raises(Failure, match="left as it is"):
        kubeconfigs.merge(made(home_for("a")))
    assert (tmp_path / ".kube/config").read_text() == text
