"""`wherry dashboard`: a live page of the cluster, served from here with the caller's rights.

`cards` reduces objects to what the page shows, `board` keeps those current, `details` answers for
one object, and `server` offers both to the page. The page is plain ES modules in `page/`.
"""

import asyncio
from typing import Annotated

import typer

from ..command import verb
from ..connection import Connection

app = typer.Typer()


@verb(app, "dashboard")
def dashboard(
    connection: Connection,
    port: Annotated[
        int, typer.Option(metavar="NUMBER", min=0, max=65535, help="Else any free one.")
    ] = 0,
    browser: Annotated[bool, typer.Option("--open/--no-open", help="Open it in a browser.")] = True,
) -> None:
    """Open a live page of nodes, workloads, owners and traffic, with why, traces and logs.

    It only reads, listens on 127.0.0.1, and runs until you interrupt it.

    Examples:
      wherry dashboard
      wherry dashboard -n shop --port 8001 --no-open
    """
    from .server import serve

    asyncio.run(serve(connection, port, browser))
