"""YAML to JSON trees and back, with the meanings and the layout that kubectl gives them.

Any bytes at all give trees or a `YamlError`, in bounded time, memory and stack. libyaml's own
composer recurses and expands aliases without limit, so the trees are built here from its events.
"""

import base64
import codecs
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cmp_to_key
from typing import Any

import yaml

from .objects import clone, encode
from .yaml_scalars import needs_quotes, number, resolve, spelling

MAX_DEPTH = 100
MAX_EVENTS = 300_000  # Scalars and brackets in each `EVENT_ALLOWANCE_BYTES` of input.
EVENT_ALLOWANCE_BYTES = 3 * 2**20
MAX_ALIAS_BYTES = 3 * 2**20  # What all aliases together may add.
MAX_DIRECTIVES = 1000  # libyaml compares each `%TAG` with every other.
MAX_DUPLICATES = 100  # More are not collected.

_VALUE_BYTES = 8  # What a value counts as beyond its text, so that empty ones are not free.
_STANDARD_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES = {"bool": (bool,), "int": (int,), "float": (int, float), "null": (type(None),)}
_NO_KEY, _MERGE = object(), object()
_JSON_SPACE = re.compile(r"[ \t\r\n]*")


class YamlError(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")
        self.line = line
        self.problem = problem


@dataclass(frozen=True)
class Document:
    value: Any
    line: int  # Where it starts, counted from 1.


def load_documents(data: bytes, duplicates: list[str] | None = None) -> list[Document]:
    """The documents that hold anything. JSON is read too.

    A repeated key is an error, unless a list of `duplicates` is given: then the last value wins,
    and the key's path, such as `spec.containers[0].name`, is added to the list.
    """
    text = _text(data)
    allowance = MAX_EVENTS * max(1, round(len(data) / EVENT_ALLOWANCE_BYTES))
    if documents := _json_documents(text, allowance):
        return documents
    if text.count("%TAG") > MAX_DIRECTIVES:
        raise YamlError(1, f"there are more than {MAX_DIRECTIVES} %TAG directives")
    try:
        return list(_Builder(duplicates).documents(yaml.CSafeLoader(text), allowance))
    except yaml.MarkedYAMLError as error:
        raise _explained(error, text) from error
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise YamlError(line, error.reason) from error
    except UnicodeDecodeError as error:
        raise YamlError(1, "the escapes in a tag are not UTF-8") from error


def dump(value: Any) -> str:
    """One document, with sorted keys, and quotes around whatever any parser could misread."""
    events = [
        yaml.StreamStartEvent(),
        yaml.DocumentStartEvent(),
        *_events(value),
        yaml.DocumentEndEvent(),
        yaml.StreamEndEvent(),
    ]
    text: str = yaml.emit(events, Dumper=yaml.CSafeDumper, allow_unicode=True, width=80)
    return text[:-4] if text.endswith("\n...\n") else text


def _text(data: bytes) -> str:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = "utf-16" if wide else "utf-8-sig"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise YamlError(line, "the text is neither UTF-8 nor UTF-16; save it as UTF-8") from error


def _explained(error: yaml.MarkedYAMLError, text: str) -> YamlError:
    mark, opening = error.problem_mark, error.context_mark
    line, problem = mark.line + 1 if mark else 1, error.problem or "cannot be parsed"
    lines = text.split("\n", line)
    if re.match(r"[ -]*\t", lines[min(line, len(lines)) - 1]):
        return YamlError(line, "found a tab in the indentation; YAML indents with spaces only")
    if opening and opening.line + 1 != line:
        if "expected ':'" in problem or "end of stream" in problem:  # Noticed only later.
            return YamlError(opening.line + 1, f"{problem} {error.context}")
        problem += f" {error.context} that starts on line {opening.line + 1}"
    return YamlError(line, problem)


def _json_documents(text: str, allowance: int) -> list[Document]:
    """Empty unless all is clean JSON. YAML lacks JSON's surrogate pairs, and objects in a row.

    What is at fault in other JSON is left for the YAML parser to find, since it knows lines.
    """

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            raise ValueError("duplicate key")
        return mapping

    if not text.lstrip().startswith("{") or sum(map(text.count, ",{}[")) > allowance:
        return []
    decoder = json.JSONDecoder(object_pairs_hook=unique, parse_float=number, parse_constant=number)
    documents, line, start, end = [], 1, 0, 0
    try:
        while (space := _JSON_SPACE.match(text, end)) and space.end() < len(text):
            line, start = line + text.count("\n", start, space.end()), space.end()
            value, end = decoder.raw_decode(text, start)
            documents.append(Document(value, line))
        level = [each.value for each in documents]
        encode(level)  # Refuses half a surrogate pair.
    except (ValueError, OverflowError, RecursionError):
        return []
    for _ in range(MAX_DEPTH):
        parents = (each for each in level if isinstance(each, dict | list))
        level = [v for each in parents for v in (each.values() if type(each) is dict else each)]
    return [] if any(isinstance(each, dict | list) for each in level) else documents


@dataclass(slots=True)
class _Open:
    """A mapping or sequence whose end has not come yet."""

    value: Any
    anchor: str | None
    size_before: int
    written: set[str] | None  # A mapping's own keys, as opposed to those merged into it.
    key: Any = _NO_KEY  # The one that waits for its value.
    height: int = 1


class _Builder:
    def __init__(self, duplicates: list[str] | None) -> None:
        self._duplicates = duplicates
        self._open: list[_Open] = []
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # The value, its size and its height.
        self._size = 0
        self._alias_size = 0

    def documents(self, parser: Any, allowance: int) -> Iterator[Document]:
        for _ in range(allowance):
            event = parser.get_event()
            kind, height = type(event), 0
            if kind is yaml.ScalarEvent:
                value = self._scalar(event)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                if not self._open:
                    first = event
                self._begin(event)
                continue
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                value, height = self._end()
            elif kind is yaml.AliasEvent:
                value, height = self._expand(event)
            elif kind is yaml.StreamEndEvent:
                return
            else:
                self._anchors.clear()  # They do not reach into the next document.
                continue
            if self._open:
                self._place(value, height, event)
            elif value is not None:
                yield Document(value, _line(first if height else event))
        raise YamlError(_line(event), f"there are more than {allowance} values")

    def _scalar(self, event: Any) -> Any:
        value = text = event.value
        if event.tag:
            value = _tagged(event)
        elif not event.style:
            value = resolve(text)
        if type(value) is float and not math.isfinite(value):
            raise YamlError(_line(event), f"JSON has no number {text}; quote it if it is text")
        self._size += (size := len(text) + _VALUE_BYTES)
        if event.anchor:
            self._anchors[event.anchor] = value, size, 0
        return value

    def _begin(self, event: Any) -> None:
        self._check_depth(1, event)
        if type(event) is yaml.MappingStartEvent:
            self._open.append(_Open({}, event.anchor, self._size, set()))
        else:
            self._open.append(_Open([], event.anchor, self._size, None))
        self._size += _VALUE_BYTES

    def _end(self) -> tuple[Any, int]:
        done = self._open.pop()
        if done.anchor:
            self._anchors[done.anchor] = done.value, self._size - done.size_before, done.height
        return done.value, done.height

    def _expand(self, event: Any) -> tuple[Any, int]:
        if event.anchor not in self._anchors:
            raise YamlError(_line(event), f"*{event.anchor} names no anchor that ends before it")
        value, size, height = self._anchors[event.anchor]
        self._size += size
        self._alias_size += size
        if self._alias_size > MAX_ALIAS_BYTES:
            raise YamlError(_line(event), f"aliases expand to more than {MAX_ALIAS_BYTES} bytes")
        self._check_depth(height, event)
        return clone(value) if height else value, height  # A change to one must not reach both.

    def _check_depth(self, height: int, event: Any) -> None:
        if len(self._open) + height > MAX_DEPTH:
            raise YamlError(_line(event), f"it is nested more than {MAX_DEPTH} levels deep")

    def _place(self, value: Any, height: int, event: Any) -> None:
        parent = self._open[-1]
        if height >= parent.height:
            parent.height = height + 1
        if parent.written is None:
            parent.value.append(value)
        elif parent.key is _NO_KEY:
            parent.key = key = _key(value, event)
            if key in parent.written:
                self._repeated(key, event)
            elif key is not _MERGE:
                parent.written.add(key)
        elif parent.key is _MERGE:
            _merge(parent.value, value, event)
            parent.key = _NO_KEY
        else:
            parent.value[parent.key] = value
            parent.key = _NO_KEY

    def _repeated(self, key: str, event: Any) -> None:
        if self._duplicates is None:
            raise YamlError(_line(event), f'duplicate key "{key}"')
        if len(self._duplicates) < MAX_DUPLICATES:
            steps = (
                f"[{len(each.value)}]" if each.written is None else f".{each.key[:253]}"
                for each in self._open
                if each.written is None or isinstance(each.key, str)
            )
            self._duplicates.append("".join(steps).removeprefix("."))


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _tagged(event: Any) -> Any:
    """As with kubectl, a tag that is not a standard one only makes its scalar text."""
    name = event.tag.removeprefix(_STANDARD_TAG)
    if name == "binary":
        try:
            return base64.b64decode(event.value).decode(errors="replace")
        except ValueError as error:
            raise YamlError(_line(event), "a !!binary value is not base64") from error
    if name not in _TAGGED_TYPES:
        return event.value
    if type(value := resolve(event.value)) not in _TAGGED_TYPES[name]:
        raise YamlError(_line(event), f"{event.value!r} is not a !!{name}")
    return value


def _key(value: Any, event: Any) -> Any:
    if isinstance(value, str):
        return _MERGE if value == "<<" and not getattr(event, "style", None) else value
    if value is None or isinstance(value, dict | list):
        hint = "" if value is None else "; is this a {{ template }} that was not filled in?"
        raise YamlError(_line(event), f"a key must be text, a number or a boolean{hint}")
    return spelling(value)


def _merge(mapping: dict[str, Any], merged: Any, event: Any) -> None:
    """As with kubectl, `<<` overrides the keys above it, and of several the first one wins."""
    for each in reversed(merged) if isinstance(merged, list) else [merged]:
        if not isinstance(each, dict):
            raise YamlError(_line(event), "<< needs a mapping or a list of mappings")
        mapping.update(each)


def _events(value: Any) -> Iterator[yaml.Event]:
    if isinstance(value, dict):
        yield yaml.MappingStartEvent(None, None, True)
        for key in sorted(value, key=cmp_to_key(_compare_keys)):
            yield from _events(key)
            yield from _events(value[key])
        yield yaml.MappingEndEvent()
    elif isinstance(value, list | tuple):
        yield yaml.SequenceStartEvent(None, None, True)
        for item in value:
            yield from _events(item)
        yield yaml.SequenceEndEvent()
    elif isinstance(value, str):
        style = "|" if "\n" in value else '"' if needs_quotes(value) else None
        yield yaml.ScalarEvent(None, None, (True, True), value, style=style)
    else:
        yield yaml.ScalarEvent(None, None, (True, True), spelling(value))


def _compare_keys(left: str, right: str) -> int:
    """Where they first differ, signs come before numbers, in their order, and then letters."""
    differing = (i for i, pair in enumerate(zip(left, right, strict=False)) if pair[0] != pair[1])
    shared = left[: next(differing, min(len(left), len(right)))]
    carried = shared[len(shared.rstrip("0123456789")) :]

    def rank(key: str) -> tuple[bool, int, str, int, str]:
        rest = key[len(shared) :]
        digits = rest[: len(rest) - len(rest.lstrip("0123456789"))]
        amount = (carried + digits).lstrip("0")
        return rest[:1].isalpha(), len(amount), amount, len(digits), rest

    return -1 if rank(left) < rank(right) else 1
