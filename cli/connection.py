"""The cluster that a command talks to. Nothing is read or imported until a verb first needs it."""

import os
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import typer

from .terminal import warn

if TYPE_CHECKING:
    from wherry.client.blocking import BlockingClient
    from wherry.client.config import Config

    from .discovery import Discovery

_DEADLINE_SECONDS = 60


def _namespaces(ctx: typer.Context, incomplete: str) -> list[str]:
    from .completion import names

    return names(ctx, "namespaces", incomplete)


@dataclass(frozen=True)
class Connection:
    chosen_namespace: Annotated[
        str,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NAME",
            help="The namespace, if not the context's.",
            autocompletion=_namespaces,
        ),
    ] = ""
    kubeconfig: Annotated[
        str, typer.Option("--kubeconfig", metavar="FILE", help="The kubeconfig to use.")
    ] = ""
    context_name: Annotated[
        str, typer.Option("--context", metavar="NAME", help="The kubeconfig's context to use.")
    ] = ""

    @classmethod
    def of(cls, context: Any) -> Self:
        """These flags may come before or after the verb. The last one given wins."""
        given: dict[str, str] = {}
        while context is not None:
            here = {name: context.params.get(name) for name in cls.__dataclass_fields__}
            given = {name: value for name, value in here.items() if value} | given
            context = context.parent
        return cls(**given)

    @cached_property
    def kubeconfig_path(self) -> Path | None:
        """None where kubectl would find the same one by itself."""
        if self.kubeconfig:
            return Path(self.kubeconfig).expanduser()
        if os.environ.get("KUBECONFIG"):
            return None
        from wherry.cluster.home import default_kubeconfig

        return default_kubeconfig()

    @cached_property
    def config(self) -> "Config":
        from wherry.client.config import load_config

        return load_config(self.kubeconfig_path, self.context_name)

    @property
    def namespace(self) -> str:
        return self.chosen_namespace or self.config.namespace

    def with_deadline(self, seconds: float) -> Self:
        """Shortens the wait for each answer. Call it before the first request."""
        vars(self)["client"] = self._connect(seconds)
        return self

    @cached_property
    def client(self) -> "BlockingClient":
        return self._connect(_DEADLINE_SECONDS)

    def _connect(self, deadline_seconds: float) -> "BlockingClient":
        from wherry.client.blocking import BlockingClient

        warn_once = cache(warn)
        return BlockingClient(self.config, deadline_seconds=deadline_seconds, on_warning=warn_once)

    @cached_property
    def discovery(self) -> "Discovery":
        from .discovery import Discovery

        return Discovery(self.client.send)
