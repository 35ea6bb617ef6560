"""The `wherry` command: finds the verb, imports only that one, and words whatever goes wrong.

A new verb is a module with a typer `app`, and a line in `VERBS`.
"""

import atexit
import gc
import io
import os
import shlex
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, cast

import typer

from wherry.failure import Failure

from .command import group
from .connection import Connection
from .terminal import complain

# Each verb's module, and its line in the help.
VERBS = {
    "apply": ("apply", "Create or update objects from manifests."),
    "get": ("get", "List or watch objects."),
    "describe": ("describe", "Show objects in detail, with their events."),
    "trace": ("trace", "Tell who wrote what to an object and its descendants."),
    "dashboard": ("dashboard", "Open a live page of the cluster."),
    "why": ("why.command", "Say what is wrong with an object, and what would fix it."),
    "delete": ("delete", "Delete objects."),
    "logs": ("logs", "Print a container's log."),
    "exec": ("exec", "Run a command in a container."),
    "attach": ("exec", "Join a container's running process."),
    "cp": ("cp", "Copy files to or from a container."),
    "port-forward": ("port_forward", "Lead local ports to a pod."),
    "run": ("run", "Start one pod from an image."),
    "events": ("events", "List events, oldest first."),
    "top": ("top", "Show the CPU and memory that pods or nodes use."),
    "scale": ("scale", "Set the number of replicas."),
    "autoscale": ("autoscale", "Keep the replicas in step with the load."),
    "rightsize": ("rightsize", "Compare requests and limits with real use."),
    "rollout": ("rollout", "Follow, undo, restart or pause a rollout."),
    "set": ("set_image", "Change the images of a workload."),
    "expose": ("expose", "Make a Service for a workload or a pod."),
    "cordon": ("cordon", "Keep new pods off nodes."),
    "uncordon": ("cordon", "Let nodes take new pods again."),
    "drain": ("drain", "Move all pods off nodes, within their budgets."),
    "wait": ("wait", "Wait until objects meet a condition."),
    "create": ("create", "Create objects, from manifests or from flags."),
    "patch": ("patch", "Change fields of an object."),
    "label": ("label", "Add, change or remove labels."),
    "annotate": ("label", "Add, change or remove annotations."),
    "snapshot": ("snapshot", "Save a whole cluster to a file, or restore one."),
    "api-resources": ("api_resources", "List the kinds that the server has."),
    "version": ("version", "Print this command's version and the server's."),
    "completion": ("completion", "Print a shell's completion script."),
}

# fmt: off
_LEFT_TO_KUBECTL = {
    "api-versions", "auth", "certificate", "cluster-info", "config", "debug", "diff",
    "edit", "explain", "kustomize", "plugin", "proxy", "replace", "taint",
}
_CREATED_BY_KUBECTL = {
    "clusterrole", "clusterrolebinding", "cronjob", "cj", "deployment", "deploy", "ingress", "ing",
    "job", "poddisruptionbudget", "pdb", "priorityclass", "pc", "quota", "role", "rolebinding",
    "service", "svc", "serviceaccount", "sa", "token",
}
_SET_BY_KUBECTL = {"env", "resources", "sa", "selector", "serviceaccount", "subject"}
# fmt: on
_GLOBAL_FLAGS = ("-n", "--namespace", "--kubeconfig", "--context")


def main() -> None:
    # Most commands are over in a moment. Searching the modules for garbage, as they are imported
    # and again at the exit, would be a good part of it.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Otherwise httpx loads its own command line, and with it click, rich and pygments.
    sys.modules.setdefault("httpx._main", cast(Any, None))
    if isinstance(sys.stdout, io.TextIOWrapper):  # Manifests are UTF-8, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        run(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        sys.exit(1)
    except UnicodeEncodeError as error:  # Python keeps such bytes as halves of characters.
        complain(f"error: the argument {error.object[:80]!r} is not text in this locale")
        sys.exit(1)
    except Exception as error:
        from wherry.api.errors import ApiError

        from .problems import wording

        if not isinstance(error, Failure | ApiError):
            raise
        complain(wording(error))
        sys.exit(1)


def run(arguments: Sequence[str]) -> None:
    name, subject, *_ = [*_words(arguments), "", ""]
    if name in _LEFT_TO_KUBECTL:
        raise _ask_kubectl(name, arguments)
    if subject in {"create": _CREATED_BY_KUBECTL, "set": _SET_BY_KUBECTL}.get(name, ()):
        raise _ask_kubectl(f"{name} {subject}", arguments)
    if name == "help":
        return run([*_words(arguments)[1:], "--help"])

    completing = "_WHERRY_COMPLETE" in os.environ
    root = group(
        None,
        _wherry,
        add_completion=completing,  # People use the verb `completion`, not typer's two flags.
        rich_markup_mode=None,  # Importing rich would double the time that help takes.
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    if name not in VERBS:
        root.add_typer(import_module(".lifecycle", __package__).app)
    for each, (module, summary) in VERBS.items():
        if each == name or completing:
            root.add_typer(import_module(f".{module}", __package__).app)
        elif name not in VERBS:
            root.command(each, help=summary)(lambda: None)  # Only ever listed.
    typer.main.get_command(root).main(list(arguments), prog_name="wherry")
    return None


def _wherry(connection: Connection) -> None:
    """Kubernetes, written again in readable Python: start a cluster, and work with it.

    Examples:
      wherry up
      wherry apply -f examples/hello.yaml
      wherry get pods -o wide --watch
      wherry down
    """


def _words(arguments: Sequence[str]) -> list[str]:
    """The arguments that are neither flags nor the values of global ones."""
    pairs = zip(["", *arguments], arguments, strict=False)
    return [word for before, word in pairs if word[:1] != "-" and before not in _GLOBAL_FLAGS]


def _ask_kubectl(name: str, arguments: Sequence[str]) -> Failure:
    command = ["kubectl", *arguments]
    chosen = any(each.startswith("--kubeconfig") for each in arguments)
    if not chosen and (path := Connection().kubeconfig_path):
        command[1:1] = ["--kubeconfig", str(path)]
    return Failure(
        f"wherry has no '{name}', but kubectl works with this cluster:\n  {shlex.join(command)}"
    )
