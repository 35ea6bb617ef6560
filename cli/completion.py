"""Shell completion: the script, and the kinds and names that it asks the cluster for."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import typer
import typer.completion

from wherry.api.errors import ApiError
from wherry.api.objects import name_of
from wherry.failure import Failure

from .command import verb
from .connection import Connection
from .terminal import harmless, say

app = typer.Typer()

_SHELLS = ("bash", "zsh", "fish", "powershell")
_PATIENCE_SECONDS = 3  # The user's shell is frozen meanwhile.


@verb(app, "completion")
def completion(shell: Annotated[str, typer.Argument(help=", ".join(_SHELLS))]) -> None:
    """Print a shell's completion script. It completes verbs, flags, kinds and names.

    Examples:
      source <(wherry completion bash)
      wherry completion fish > ~/.config/fish/completions/wherry.fish
    """
    if shell not in _SHELLS:
        raise Failure(f"there is no completion for {shell!r}; choose from {', '.join(_SHELLS)}")
    script = vars(typer.completion)["get_completion_script"]  # Not among its typed exports.
    say(script(prog_name="wherry", complete_var="_WHERRY_COMPLETE", shell=shell))


def objects(context: typer.Context, earlier: Sequence[str], incomplete: str) -> list[str]:
    """A kind at first, then names of that kind; or `KIND/NAME`."""
    kind, slash, start = incomplete.partition("/")
    if slash:
        return [f"{kind}/{name}" for name in names(context, kind, start)]
    if earlier and "/" not in earlier[0]:
        return [name for name in names(context, earlier[0], incomplete) if name not in earlier[1:]]
    with suppress(ApiError, Failure):
        resources = _impatient(context).discovery.preferred()
        return _starting([r.kind.resource for r in resources if "get" in r.verbs], incomplete)
    return []


def names(context: typer.Context, word: str, incomplete: str) -> list[str]:
    with suppress(ApiError, Failure):  # An error would land in the middle of the user's line.
        connection = _impatient(context)
        kind = connection.discovery.kinds_named(word)[0]
        listing = connection.client.list(kind, namespace=connection.namespace)
        return _starting([name_of(each) for each in listing.items], incomplete)
    return []


def _impatient(context: typer.Context) -> Connection:
    return Connection.of(context).with_deadline(_PATIENCE_SECONDS)


def _starting(words: Sequence[str], start: str) -> list[str]:
    return sorted(harmless(word) for word in words if word.startswith(start))
