"""Whole objects in the formats of `-o`: yaml, json, name and jsonpath."""

from collections.abc import Callable, Sequence
from itertools import count

from wherry.api.objects import Json, Object
from wherry.failure import Failure

from .json_text import json_text
from .terminal import say, say_exactly

Printer = Callable[[Object], None]


def printer(output: str, *, managed_fields: bool = False) -> Printer:
    """Fails at once on a format or a template that is wrong."""
    style, _, argument = output.partition("=")
    if style in ("jsonpath", "jsonpath-file", "jsonpath-as-json"):
        return _template_printer(style, argument)
    trim: Callable[[Object], Object] = dict if managed_fields else _without_managed_fields
    if output == "name":
        return _print_names
    if output == "json":
        return lambda thing: say(json_text(trim(thing), indent=4))
    if output == "yaml":
        from wherry.api.yaml_codec import dump

        printed = count()
        return lambda thing: say_exactly(("---\n" if next(printed) else "") + dump(trim(thing)))
    raise Failure(
        f'unable to match a printer suitable for the output format "{output}", allowed formats '
        "are: json,jsonpath,jsonpath-as-json,jsonpath-file,name,yaml"
    )


def listed(things: Sequence[Object], metadata: Json | None = None) -> Json:
    return {"apiVersion": "v1", "kind": "List", "metadata": metadata or {}, "items": list(things)}


def _template_printer(style: str, text: str) -> Printer:
    from .jsonpath import Template

    if not text:
        raise Failure("template format specified but no template given")
    if style == "jsonpath-file":
        from wherry.client.manifests import read_file

        text = read_file(text).decode("utf-8-sig", "replace")
    template = Template(text)
    if style == "jsonpath-as-json":
        return lambda thing: say(json_text(template.values(thing), indent=4))
    return lambda thing: say_exactly(template.render(thing))


def _is_list(thing: Object) -> bool:
    return thing["kind"].endswith("List") and "items" in thing


def _print_names(thing: Object) -> None:
    for each in thing["items"] if _is_list(thing) else [thing]:
        kind = f"{each['kind'].lower()}.{each['apiVersion'].rpartition('/')[0]}".rstrip(".")
        say(f"{kind}/{each['metadata'].get('name', '<unknown>')}")


def _without_managed_fields(thing: Object) -> Object:
    if _is_list(thing):
        return {**thing, "items": [_without_managed_fields(each) for each in thing["items"]]}
    metadata = {key: value for key, value in thing["metadata"].items() if key != "managedFields"}
    return {**thing, "metadata": metadata}
