"""The database file that a restored etcd starts from.

etcd cannot be told to skip revisions while it runs, and its tool that can (`etcdutl`) is not in
every release that we accept. But a new member adopts any database that it finds in its folder, and
counts on from the highest revision there. So we write one, as etcd 3.0 would have: a bbolt file
with the single bucket `key`, a B+ tree from each revision to the pair that was written at it.
"""

import struct
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

PLACE = "member/snap/db"  # In a member's folder.
PAGE_BYTES = 4096
BRANCH, LEAF, META, FREE_LIST = 0x01, 0x02, 0x04, 0x10  # Kinds of page.
MAGIC, VERSION = 0xED0CDAED, 2
FREE_LIST_PAGE, FIRST_TREE_PAGE = 2, 3  # Two copies of the meta page come first.
IS_BUCKET = 0x01
MOST_CHILDREN = 100
HEADER = struct.Struct("<QHHI")  # The page's number and kind, its entries, its further pages.
ENTRY_BYTES = 16  # In a page's table of contents, which its keys and values follow.

Entry = tuple[bytes, bytes]
Child = tuple[bytes, int]  # A page's first key, and its number.


def database(pairs: Mapping[str, bytes], first_revision: int) -> bytes:
    """Each pair gets a revision of its own, in their order. There must be at least one."""
    entries = [
        (struct.pack(">QcQ", revision, b"_", 0), _key_value(key.encode(), value, revision))
        for revision, (key, value) in enumerate(pairs.items(), first_revision)
    ]
    tree = _Pages()
    level = [tree.leaf(group) for group in _filling_pages(entries)]
    while len(level) > 1:
        count = -(-len(level) // MOST_CHILDREN)  # Of even sizes, since every branch must fork.
        ends = [len(level) * n // count for n in range(count + 1)]
        level = [tree.branch(level[start:end]) for start, end in pairwise(ends)]
    _, root = tree.leaf([(b"key", struct.pack("<QQ", level[0][1], 0))], IS_BUCKET)
    metas = [_meta(number, root, tree.next_number) for number in (0, 1)]
    return b"".join([*metas, _page(FREE_LIST_PAGE, FREE_LIST, 0, b""), *tree.pages])


class _Pages:
    def __init__(self) -> None:
        self.pages: list[bytes] = []
        self.next_number = FIRST_TREE_PAGE

    def leaf(self, entries: Sequence[Entry], flags: int = 0) -> Child:
        contents = [key + value for key, value in entries]
        table = [
            struct.pack("<IIII", flags, distance, len(key), len(value))
            for distance, (key, value) in zip(_distances(contents), entries, strict=True)
        ]
        return entries[0][0], self._add(LEAF, table, contents)

    def branch(self, children: Sequence[Child]) -> Child:
        keys = [key for key, _ in children]
        table = [
            struct.pack("<IIQ", distance, len(key), number)
            for distance, (key, number) in zip(_distances(keys), children, strict=True)
        ]
        return keys[0], self._add(BRANCH, table, keys)

    def _add(self, kind: int, table: Sequence[bytes], contents: Sequence[bytes]) -> int:
        number = self.next_number
        self.pages.append(_page(number, kind, len(table), b"".join([*table, *contents])))
        self.next_number += len(self.pages[-1]) // PAGE_BYTES
        return number


def _filling_pages(entries: Sequence[Entry]) -> Iterator[list[Entry]]:
    """A leaf takes as many pages as it needs. At eight or so, little of the last is wasted."""
    group: list[Entry] = []
    size = 0
    for entry in entries:
        group.append(entry)
        size += ENTRY_BYTES + sum(map(len, entry))
        if size >= 8 * PAGE_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _distances(contents: Sequence[bytes]) -> Iterator[int]:
    """From each line of the table to what it describes."""
    distance = ENTRY_BYTES * len(contents)
    for content in contents:
        yield distance
        distance += len(content) - ENTRY_BYTES


def _page(number: int, kind: int, count: int, body: bytes) -> bytes:
    further = (HEADER.size + len(body) - 1) // PAGE_BYTES
    page = HEADER.pack(number, kind, count, further) + body
    return page.ljust((further + 1) * PAGE_BYTES, b"\0")


def _meta(number: int, root: int, pages: int) -> bytes:
    fields = MAGIC, VERSION, PAGE_BYTES, 0, root, 0, FREE_LIST_PAGE, pages, number
    body = struct.pack("<IIIIQQQQQ", *fields)
    checksum = 0xCBF29CE484222325  # FNV-1a.
    for byte in body:
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    return _page(number, META, 0, body + struct.pack("<Q", checksum))


def _key_value(key: bytes, value: bytes, revision: int) -> bytes:
    """As protobuf: the key, the revisions of its creation and last change, version 1, the value."""
    at = _varint(revision)
    sizes = _varint(len(key)), _varint(len(value))
    return b"\x0a%b%b\x10%b\x18%b\x20\x01\x2a%b%b" % (sizes[0], key, at, at, sizes[1], value)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
