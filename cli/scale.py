"""`wherry scale`. It writes the `scale` subresource, so it suits any kind that has one."""

from typing import Annotated

import typer

from wherry.api.objects import Json, dig
from wherry.client import protocol
from wherry.failure import Failure

from .command import verb
from .connection import Connection
from .problems import Problems
from .targets import Selection, existing
from .writing import Writing

app = typer.Typer()


@verb(app, "scale")
def scale(
    connection: Connection,
    selection: Selection,
    writing: Writing,
    replicas: Annotated[int, typer.Option(metavar="COUNT", help="How many there shall be.")],
    current_replicas: Annotated[
        int, typer.Option(metavar="COUNT", help="Scale only if there are this many now.")
    ] = -1,
) -> None:
    """Set the number of replicas.

    Examples:
      wherry scale deployment/web --replicas=5
      wherry scale deployment web --current-replicas=5 --replicas=0
    """
    if replicas < 0:
        raise Failure(
            "The --replicas=COUNT flag is required, and COUNT must be greater than or equal to 0"
        )
    options: protocol.WriteOptions = {**writing.options("kubectl"), "subresource": "scale"}
    with Problems() as problems:
        targets = existing(connection, selection, problems)
        if not targets and not problems:
            raise Failure("no objects passed to scale")
        for target in targets:
            with problems.noted():
                change: Json = {"spec": {"replicas": replicas}}
                if current_replicas >= 0:
                    now = connection.client.send(protocol.get(target.kind, target.key, "scale"))
                    if (count := dig(now, "spec.replicas", 0)) != current_replicas:
                        raise Failure(f"Expected replicas to be {current_replicas}, was {count}")
                    change["metadata"] = {"resourceVersion": now["metadata"]["resourceVersion"]}
                if writing.sends:
                    connection.client.patch(target.kind, target.key, change, **options)
                spec = {**target.thing.get("spec", {}), "replicas": replicas}
                writing.report(target, {**target.thing, "spec": spec}, "scaled")
