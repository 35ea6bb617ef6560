import pytest
from support.commands import run_wherry

from wherry.api.errors import Unavailable
from wherry.cli.describe_text import aligned
from wherry.cli.discovery import Discovery
from wherry.cli.logs import labelled_lines
from wherry.cli.main import VERBS
from wherry.cli.rollout_progress import progress
from wherry.cli.tables import sorted_by
from wherry.cli.terminal import Columns

SUBCOMMANDS = [
    "set image",
    *(f"rollout {each}" for each in ("status", "history", "undo", "restart", "pause", "resume")),
    *(f"create {each}" for each in ("namespace", "configmap", "secret", "secret generic")),
    *(f"create secret {each}" for each in ("tls", "docker-registry")),
]


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


@pytest.mark.parametrize("command", [*VERBS, *SUBCOMMANDS])
def test_every_command_has_help_with_examples(command):
    said = run_wherry(*command.split(), "--help")
    assert said.code == 0
    assert f"wherry {command} " in said.out.partition("Examples:")[2]


@pytest.mark.parametrize(
    "line",
    ["-n a create cm x", "create -n=a cm x", "-n b create cm x -na", "create cm x --namespace=a"],
)
def test_global_flags_go_anywhere(line):
    said = run_wherry(*line.split(), "--dry-run", "-o=jsonpath={.metadata.namespace}")
    assert said == (0, "a", "")


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("get pods", "there is no kubeconfig"),
        ("get pods -o xml", "unable to match a printer"),
        ("delete pods", "no name was specified"),
        ("delete pods --all=false", "no name was specified"),
        ("delete pods a --all", "name cannot be provided"),
        ("delete pods/", "single resource and name"),
        ("delete pod a --dry-run=clinet", "must be one of none, client, server"),
        ("create --dry-run=client cm a", "put the flags after"),
        ("create cm a --from-literal=a=1 --from-literal=a=2", "another key by that name"),
        ("wait pod/a --for=ready", "unrecognized condition"),
        ("wait pod/a --for=delete --timeout=5", "write it like 30s"),
        ("label pod a x=1 x-", "both modify and remove"),
        ("apply -f absent.yaml", 'the path "absent.yaml" does not exist'),
        ("-n a taint $x", "kubectl -n a taint '$x'"),
        ("set env deploy/a x=1", "kubectl set env deploy/a x=1"),
        ("set image deploy/a", "at least one image update"),
        ("set image deploy/a web=", "invalid image format"),
        ("get pods --all", "get has no --all"),
        ("drain", "name the nodes"),
        ("cordon a -l b", "name the nodes"),
    ],
)
def test_mistakes_get_a_sentence(line, problem):
    said = run_wherry(*line.split())
    assert (said.code, said.out) == (1, "")
    assert said.err.startswith("error: ")
    assert problem in said.err


def test_kubectl_is_offered_with_our_kubeconfig(monkeypatch):
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.setattr("wherry.cluster.home.default_kubeconfig", lambda: "/my files/kubeconfig")
    assert "kubectl --kubeconfig '/my files/kubeconfig' edit a" in run_wherry("edit", "a").err


def test_text_from_the_cluster_cannot_steer_the_terminal():
    hostile = "\x1b[2J\x07\x9b\u202e"
    for text in Columns().layout([[hostile, "a\nb"]]), aligned([f"Note:\t{hostile}\r"]):
        assert text.removesuffix("\n").isprintable()


def test_plain_discovery_survives_a_broken_group():
    things = {"name": "things", "kind": "Thing", "namespaced": True, "shortNames": ["th"]}
    replies = {
        "/api": {"versions": []},
        "/apis": {"groups": [{"versions": [{"groupVersion": v}]} for v in ("bad/v1", "a.io/v1")]},
        "/apis/a.io/v1": {"resources": [things | {"name": "things/status"}, things]},
    }

    def send(request):
        if request.path not in replies:
            raise Unavailable("down")
        return replies[request.path]

    for word in ("th", "Thing", "things.a", "thing.v1.a.io"):
        assert [kind.resource for kind in Discovery(send).kinds_named(word)] == ["things.a.io"]


@pytest.mark.parametrize("values", [[None, "a-10", "a-2"], ["500m", "1", "1Ki"], [2, 10]])
def test_sort_order(values):
    things = [{"v": each} for each in values]
    assert sorted_by("v", things[::-1]) == things


def test_log_lines_are_labelled_whole():
    assert b"".join(labelled_lines(iter([b"a", b"b\nc\nd", b"e"]), b"> ")) == b"> ab\n> c\n> de\n"


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ((1, 3, 3, 3), "to be observed"),
        ((2, 3, 1, 3), "1 out of 3 new replicas have been updated"),
        ((2, 4, 3, 3), "1 old replicas are pending termination"),
        ((2, 3, 3, 2), "2 of 3 updated replicas are available"),
        ((2, 3, 3, 3), "successfully rolled out"),
    ],
)
def test_rollout_progress(counts, message):
    fields = ("observedGeneration", "replicas", "updatedReplicas", "availableReplicas")
    deployment = {"metadata": {"name": "web", "generation": 2}, "spec": {"replicas": 3}}
    text, done = progress(
        deployment | {"kind": "Deployment", "status": dict(zip(fields, counts, strict=True))}
    )
    assert message in text
    assert done == ("success" in message)
