"""The `wherry` command: finds the verb, imports only that one, and words whatever goes wrong.

A new verb is a module with a typer `app`, and a line in `VERBS`.
"""

import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

import typer

from wherry.failure import Failure

VERBS: dict[str, tuple[str, str]] = {}

# fmt: off
KUBECTL_VERBS = (
    "api-versions", "attach", "auth", "autoscale", "certificate", "cluster-info", "config",
    "cordon", "cp", "debug", "diff", "drain", "edit", "exec", "explain", "expose", "kustomize",
    "port-forward", "proxy", "replace", "run", "set", "taint", "top", "uncordon",
)
# fmt: on
GLOBAL_FLAGS = ("-n", "--namespace", "--kubeconfig", "--context")


def main() -> None:
    try:
        run(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        sys.exit(128 + signal.SIGPIPE)
    except Exception as error:
        from wherry.api.errors import ApiError

        from .problems import wording
        from .terminal import complain

        if not isinstance(error, Failure | ApiError):
            raise
        complain(wording(error))
        sys.exit(1)


def run(arguments: Sequence[str]) -> None:
    root = typer.Typer(rich_markup_mode=None, no_args_is_help=True)
    root.callback()(lambda: None)
    if find_spec(".lifecycle", __package__):
        root.add_typer(import_module(".lifecycle", __package__).app)
    typer.main.get_command(root).main(list(arguments), prog_name="wherry")
