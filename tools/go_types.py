"""Read the struct types out of a 64-bit little-endian Go binary.

Go keeps a description of each type for reflection, and its JSON encoder works from those. They
are the only record of which API fields are pointers, where zero and unset differ. The offsets
are those of `internal/abi.Type` and `internal/abi.StructType` in Go 1.24.
"""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

POINTER_KIND = 22
HAS_METHODS = 4  # A flag of named types only.
KIND_PATTERN = re.compile(rb"[\x01\x02\x04\x08]{2}[\x19\x39\x59]")  # Two alignments, then "struct".
AT_NAME, AT_FLAGS, AT_ALIGN, AT_KIND, AT_SLICE, AT_PACKAGE, AT_FIELDS = 40, 20, 21, 23, 56, 80, 96
FIELD_SIZE = 24


class GoField(NamedTuple):
    pointer: bool
    omitempty: bool


def json_structs(binary: bytes) -> dict[str, dict[str, GoField]]:
    """The fields of each struct that has JSON tags, by `dotted.package.Type` and JSON key."""
    elf = Elf(binary)
    found = [
        (elf.read("<i", at + AT_NAME)[0], elf.read("<i", at + AT_PACKAGE)[0], fields)
        for at, count in struct_types(elf)
        if (fields := dict(tagged_fields(elf, at, count)))
    ]
    # Names are offsets into a section that starts on some page. Each of these begins with "*".
    base = next(
        page
        for page in range(0, len(binary), 4096)
        if all(binary.startswith(b"*", page + name + 2) for name, _, _ in found[:20])
    )
    structs = {}
    for name, package, fields in found:
        dotted = elf.name(base + package)[0].replace("/", ".")
        structs[f"{dotted}.{elf.name(base + name)[0].rpartition('.')[2]}"] = fields
    return structs


class Elf:
    def __init__(self, content: bytes) -> None:
        self.content = content
        table, count = self.read("<Q", 32)[0], self.read("<H", 56)[0]
        headers = (self.read("<IIQQQQ", table + 56 * index) for index in range(count))
        self.loaded = [(at, start, size) for kind, _, at, start, _, size in headers if kind == 1]

    def read(self, layout: str, at: int) -> tuple[int, ...]:
        return struct.unpack_from(layout, self.content, at)

    def offset(self, address: int) -> int:
        """Where an address is in the file, or -1."""
        for at, start, size in self.loaded:
            if start <= address < start + size:
                return at + address - start
        return -1

    def name(self, at: int) -> tuple[str, str]:
        """A name and its tag: a byte of flags, then one or two strings."""
        name, after = self.string(at + 1)
        return name, self.string(after)[0] if self.content[at] & 2 else ""

    def string(self, at: int) -> tuple[str, int]:
        length = shift = 0
        while True:
            byte = self.content[at]
            length, shift, at = length | (byte & 127) << shift, shift + 7, at + 1
            if byte < 128:
                return self.content[at : at + length].decode(errors="replace"), at + length


def struct_types(elf: Elf) -> Iterator[tuple[int, int]]:
    """The offset and field count of each named struct. Its fields follow it directly."""
    for match in KIND_PATTERN.finditer(elf.content):
        at = match.start() - AT_ALIGN
        if at % 8 == 0 and elf.content[at + AT_FLAGS] & HAS_METHODS:
            address, length, capacity = elf.read("<QQQ", at + AT_SLICE)
            if 0 < length == capacity < 200 and elf.offset(address) == at + AT_FIELDS:
                yield at, length


def tagged_fields(elf: Elf, at: int, count: int) -> Iterator[tuple[str, GoField]]:
    for index in range(count):
        name, type_ = elf.read("<QQ", at + AT_FIELDS + FIELD_SIZE * index)
        if tag := re.search(r'json:"([^"]*)"', elf.name(elf.offset(name))[1]):
            key, *options = tag[1].split(",")
            kind = elf.content[elf.offset(type_) + AT_KIND] & 31
            yield key, GoField(kind == POINTER_KIND, "omitempty" in options)
