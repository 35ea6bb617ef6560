"""Our nftables table as data, and the scripts that bring the kernel's into line with it. Pure.

Owners each put in what they need, and an entry stays while anyone needs it. A script is one
transaction: packets meet the table as it was before or as it is after, never in between.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass

TABLE = "ip wherry"


@dataclass(frozen=True, slots=True)
class Chain:
    name: str
    rules: tuple[str, ...]
    hook: str = ""  # Where the kernel calls it. Without one, it is reached from other chains.


@dataclass(frozen=True, slots=True)
class Set:
    name: str
    key_type: str
    value_type: str = ""  # With one, it is a map.
    learned: bool = False  # Its elements come from packets, and only the kernel knows them.

    @property
    def kind(self) -> str:
        return "map" if self.value_type else "set"


@dataclass(frozen=True, slots=True)
class Element:
    set_name: str
    key: str
    value: str = ""


Entry = Chain | Set | Element


def digest(*identity: object) -> str:
    """Stands for users' text in the name of a chain or set, so that none of it reaches nft."""
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:20]


class Table:
    def __init__(self) -> None:
        self._owned: dict[Hashable, frozenset[Entry]] = {}
        self._needs = Counter[Entry]()
        self._changed: set[Entry] = set()  # Those that came or went since the last script.

    def entries(self) -> Collection[Entry]:
        return self._needs.keys()

    def put(self, owner: Hashable, entries: Iterable[Entry]) -> None:
        """In place of what that owner had put before."""
        old, new = self._owned.pop(owner, frozenset()), frozenset(entries)
        if new:
            self._owned[owner] = new
        for entry in new - old:
            self._needs[entry] += 1
            if self._needs[entry] == 1:
                self._changed ^= {entry}
        for entry in old - new:
            self._needs[entry] -= 1
            if not self._needs[entry]:
                del self._needs[entry]
                self._changed ^= {entry}

    def update_script(self) -> list[str]:
        """For a kernel that took the last script. Empty if nothing has changed."""
        changed, self._changed = self._changed, set()
        added = [each for each in changed if each in self._needs]
        removed = [each for each in changed if each not in self._needs]
        chains = sorted(each.name for each in removed if isinstance(each, Chain))
        rewritten = {each.name for each in added if isinstance(each, Chain)}
        sets = [each for each in removed if isinstance(each, Set)]
        # Nothing can go while something refers to it, or be referred to before it is there.
        return [
            *_element_commands("delete", removed),
            *(f"flush chain {TABLE} {name}" for name in chains),
            *_additions(added),
            *(f"delete chain {TABLE} {name}" for name in chains if name not in rewritten),
            *(f"delete {each.kind} {TABLE} {each.name}" for each in sets),
        ]

    def resync_script(self, listing: str) -> list[str]:
        """For a kernel in any state, which `nft --terse list table` has shown as `listing`.

        Learned sets keep their elements. With an empty listing, the table is made anew.
        """
        self._changed = set()
        clear = (
            self._clearing(listing) if listing else [f"add table {TABLE}", f"delete table {TABLE}"]
        )
        return [*clear, f"add table {TABLE}", *_additions(self._needs)]

    def _clearing(self, listing: str) -> list[str]:
        found = re.findall(r"^\t(chain|set|map) (\S+) \{", listing, re.MULTILINE)
        declared = [each for each in self._needs if not isinstance(each, Element)]
        wanted = {("chain" if isinstance(x, Chain) else x.kind, x.name) for x in declared}
        learned = {each.name for each in declared if isinstance(each, Set) and each.learned}
        return [
            f"flush table {TABLE}",  # This empties the chains alone.
            *(
                f"flush {kind} {TABLE} {name}"
                for kind, name in found
                if kind != "chain" and name not in learned
            ),
            *(
                f"delete {kind} {TABLE} {name}"
                for kind, name in found
                if (kind, name) not in wanted
            ),
        ]


def _additions(entries: Collection[Entry]) -> Iterator[str]:
    for each in entries:
        if isinstance(each, Set):
            types = " : ".join(filter(None, (each.key_type, each.value_type)))
            flags = " flags dynamic, timeout;" if each.learned else ""
            yield f"add {each.kind} {TABLE} {each.name} {{ type {types};{flags} }}"
    chains = [each for each in entries if isinstance(each, Chain)]
    for chain in chains:
        hook = f" {{ {chain.hook}; policy accept; }}" if chain.hook else ""
        yield f"add chain {TABLE} {chain.name}{hook}"
    for chain in chains:
        yield from (f"add rule {TABLE} {chain.name} {rule}" for rule in chain.rules)
    yield from _element_commands("add", entries)


def _element_commands(verb: str, entries: Iterable[Entry]) -> Iterator[str]:
    by_set = defaultdict[str, list[str]](list)
    for each in entries:
        if isinstance(each, Element):
            with_value = each.value and verb == "add"
            by_set[each.set_name].append(f"{each.key} : {each.value}" if with_value else each.key)
    for name, elements in by_set.items():
        yield f"{verb} element {TABLE} {name} {{ {', '.join(elements)} }}"
