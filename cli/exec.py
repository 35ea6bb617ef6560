"""`wherry exec` and `wherry attach`: talk to a process in a container."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import typer

from wherry.api.objects import Object, key_of
from wherry.failure import Failure

from .command import verb
from .connection import Connection
from .pod_choice import Container, PodTimeout, Subject, choose_container, choose_pod
from .terminal import complain

app = typer.Typer()


@dataclass(frozen=True)
class Console:
    stdin: Annotated[bool, typer.Option("--stdin", "-i", help="Pass on the input.")] = False
    tty: Annotated[bool, typer.Option("--tty", "-t", help="The input is a terminal.")] = False
    quiet: Annotated[
        bool, typer.Option("--quiet", "-q", help="Print only what the process does.")
    ] = False

    def remark(self, text: str) -> None:
        if not self.quiet:
            complain(text)

    def usable(self) -> "Console":
        if self.tty and self.stdin and not sys.stdin.isatty():
            self.remark("Unable to use a TTY - input is not a terminal or the right kind of file")
        return replace(self, tty=self.tty and self.stdin and sys.stdin.isatty())

    def join(
        self, connection: Connection, pod: Object, container: Object, command: Sequence[str] | None
    ) -> int:
        from .remote import Remote  # Here, so that help and mistakes need not wait for aiohttp.

        remote = Remote(connection.config, key_of(pod), container["name"])
        return remote.run(command, sys.stdin.fileno() if self.stdin else None, terminal=self.tty)


@verb(app, "exec")
def execute(
    connection: Connection,
    console: Console,
    subject: Subject,
    command: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND...")] = None,
    container: Container = "",
    timeout: PodTimeout = "1m",
) -> None:
    """Run a command in a container. Its exit code becomes ours.

    Examples:
      wherry exec web-5d8f7c9b6-x2kqp -- date
      wherry exec -it deployment/web -- sh
      wherry exec -i database -c server -- psql < dump.sql
    """
    if not command:
        raise Failure("you must specify at least one command for the container")
    pod = choose_pod(connection, subject, timeout).pod
    chosen = choose_container(pod, container, console.quiet)
    if code := console.usable().join(connection, pod, chosen, command):
        complain(f"command terminated with exit code {code}")
        raise SystemExit(code)


@verb(app, "attach")
def attach(
    connection: Connection,
    console: Console,
    subject: Subject,
    container: Container = "",
    timeout: PodTimeout = "1m",
) -> None:
    """Join the input and output of a container's first process.

    Examples:
      wherry attach web-5d8f7c9b6-x2kqp
      wherry attach -it shell
    """
    pod = choose_pod(connection, subject, timeout).pod
    attach_to(connection, console, pod, choose_container(pod, container, console.quiet))


def attach_to(connection: Connection, console: Console, pod: Object, container: Object) -> None:
    """Whether there is a terminal was settled when the container was made."""
    if console.tty and not container.get("tty"):
        console.remark(f"Unable to use a TTY - container {container['name']} did not allocate one")
    console = replace(console, tty=bool(container.get("tty"))).usable()
    if console.stdin:
        console.remark("If you don't see a command prompt, try pressing enter.")
    console.join(connection, pod, container, None)
