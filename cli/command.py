"""Turns a function into a verb that reads its flags as kubectl does.

A parameter whose type is a dataclass stands for all of that class's fields, so flags that verbs
share are declared once: `def scale(connection: Connection, selection: Selection, ...)`.
"""

import dataclasses
import inspect
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any, TypeVar, get_args

import typer
from typer.core import TyperCommand, TyperGroup

from .connection import Connection

Function = TypeVar("Function", bound=Callable[..., None])

# Flags whose value may be left out, and what they then mean.
_IMPLIED = {"--dry-run": "client", "--cascade": "background", "--validate": "strict"}
_TEXTS = (str, str | None, list[str] | None)
_TRUTHS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def verb(app: typer.Typer, name: str, *aliases: str) -> Callable[[Function], Function]:
    """The function's docstring is the help, and ends with a paragraph of `Examples:`."""

    def register(function: Function) -> Function:
        for each in (name, *aliases):
            app.command(each, cls=_Command, hidden=each != name)(_with_flags(function))
        return function

    return register


def group(name: str | None, function: Callable[..., None], **settings: Any) -> typer.Typer:
    """A verb with subcommands. `function` gives its help and flags, and runs before them."""
    app = typer.Typer(name=name, cls=_Group, no_args_is_help=True, **settings)
    app.callback()(_with_flags(function))
    return app


def respelt(
    arguments: Sequence[str], parameters: Sequence[Any], verbs: Container[str] = ()
) -> Iterator[str]:
    """kubectl's spellings (`-o=wide`, `--wait=false`, a bare `--dry-run`) as typer's."""
    options = {name: each for each in parameters for name in each.opts if name.startswith("-")}
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if argument == "--" or argument in verbs:  # The rest is not ours to read.
            yield from (argument, *remaining)
        elif (option := options.get(name)) is None:
            yield argument
        elif option.is_flag and value.lower() in _TRUTHS:
            yield from [name] if _TRUTHS[value.lower()] else option.secondary_opts
        elif option.is_flag:
            yield argument
        elif equals or name in _IMPLIED:
            yield from (name, value if equals else _IMPLIED[name])
        else:
            yield name
            if (following := next(remaining, None)) is not None:
                yield following


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _spare_conversions(self, ctx)
        return super().parse_args(ctx, list(respelt(args, self.params)))


class _Group(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _spare_conversions(self, ctx)
        return super().parse_args(ctx, list(respelt(args, self.params, self.commands)))


def _spare_conversions(command: Any, context: Any) -> None:
    """Typer converts values with pydantic, which takes as long to import as all else that we need.

    So it gets only the values that are not yet of their type, such as the text of a number.
    """

    def spare(parameter: Any, is_text: bool) -> None:
        convert = parameter.process_value

        def process(ctx: Any, value: Any) -> Any:
            texts = is_text and isinstance(value, str | list | tuple)
            if not (texts or isinstance(value, int | None)) or (parameter.required and not value):
                return convert(ctx, value)
            value = list(value) if isinstance(value, tuple) else value
            return parameter.callback(ctx, parameter, value) if parameter.callback else value

        parameter.process_value = process

    annotations = getattr(command.callback, "__annotations__", {})
    for each in command.get_params(context):
        spare(each, next(iter(get_args(annotations.get(each.name))), None) in _TEXTS)


def _with_flags(function: Callable[..., None]) -> Callable[..., None]:
    declared = inspect.signature(function).parameters.values()

    def run(context: typer.Context, **given: Any) -> None:
        def value(parameter: inspect.Parameter) -> Any:
            if parameter.annotation is typer.Context:
                return context
            if parameter.annotation is Connection:
                return Connection.of(context)
            if _is_bundle(parameter):
                return parameter.annotation(**{f.name: given[f.name] for f in _flags(parameter)})
            return given[parameter.name]

        function(*map(value, declared))

    context = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)
    in_help_order = sorted(declared, key=lambda each: each.annotation is Connection)
    flags = [flag for each in in_help_order for flag in _flags(each)]
    run.__dict__["__signature__"] = inspect.Signature([context, *flags])
    run.__annotations__ = {each.name: each.annotation for each in (context, *flags)}
    # A `\b` keeps typer from filling the paragraph after it.
    run.__doc__ = (inspect.getdoc(function) or "").replace("Examples:", "\b\nExamples:")
    return run


def _is_bundle(parameter: inspect.Parameter) -> bool:
    return dataclasses.is_dataclass(parameter.annotation)


def _flags(parameter: inspect.Parameter) -> list[inspect.Parameter]:
    if parameter.annotation is typer.Context:
        return []
    flags = [parameter]
    if _is_bundle(parameter):
        flags = list(inspect.signature(parameter.annotation).parameters.values())
    return [each.replace(kind=each.KEYWORD_ONLY) for each in flags]
