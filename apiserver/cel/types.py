"""What the checker knows of a value before there is one, and when two such types fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Type:
    name: str  # One capital letter stands for any type, the same throughout a signature.
    params: tuple["Type", ...] = ()
    # Of an object: by the name that an expression uses, the key in JSON and its type.
    fields: Mapping[str, tuple[str, "Type"]] | None = field(default=None, compare=False)
    most: int = field(default=0, compare=False)  # The largest size that its schema allows.

    def __str__(self) -> str:
        name = SHORT_NAMES.get(self.name, self.name)
        return f"{name}({', '.join(map(str, self.params))})" if self.params else name


DYN = Type("dyn")  # Known only at run time.
ERROR = Type("!error!")  # Of what has been reported already. It fits everywhere.
NULL = Type("null_type")
BOOL = Type("bool")
INT = Type("int")
DOUBLE = Type("double")
STRING = Type("string")
TIMESTAMP = Type("google.protobuf.Timestamp")
DURATION = Type("google.protobuf.Duration")
VARIABLES = "kubernetes.variables"  # The one object in which a field that is null is present.
SHORT_NAMES = {TIMESTAMP.name: "timestamp", DURATION.name: "duration", NULL.name: "null"}
NEVER_NULL = ("bool", "int", "uint", "double", "string", "bytes", "list", "map", "type")


def list_of(item: Type) -> Type:
    return Type("list", (item,))


def map_of(key: Type, value: Type) -> Type:
    return Type("map", (key, value))


def optional_of(value: Type) -> Type:
    return Type("optional_type", (value,))


def object_of(name: str, /, **fields: Type) -> Type:
    return Type(name, fields={key: (key, each) for key, each in fields.items()})


def is_open(type_: Type) -> bool:
    return type_.name in (DYN.name, ERROR.name)


def common(one: Type, other: Type) -> Type | None:
    """The type that covers both, if they fit each other."""
    if is_open(one) or is_open(other):
        return one if is_open(one) else other
    if NULL in (one, other):
        rest = other if one == NULL else one
        return None if rest.name in NEVER_NULL else rest
    if one.name != other.name:
        return None
    params = [each for each in map(common, one.params, other.params) if each]
    if len(params) != len(one.params):
        return None
    return Type(one.name, tuple(params)) if params else one


def fits(wanted: Type, given: Type, letters: dict[str, Type]) -> bool:
    """Whether an argument suits a parameter. What its letters stand for is added to `letters`."""
    if len(wanted.name) == 1:
        if both := common(letters.get(wanted.name, given), given):
            letters[wanted.name] = both
        return both is not None
    if wanted.params and is_open(given):
        return True
    if wanted.params and wanted.name == given.name:
        return all(fits(w, g, letters) for w, g in zip(wanted.params, given.params, strict=True))
    return common(wanted, given) is not None


def filled_in(type_: Type, letters: Mapping[str, Type]) -> Type:
    if len(type_.name) == 1:
        return letters.get(type_.name, DYN)
    if not type_.params:
        return type_
    return Type(type_.name, tuple(filled_in(each, letters) for each in type_.params))


def cut_off(type_: Type, depth: int = 8) -> Type:
    """With what lies deeper left open: `{x: x}`, over and over, would double a type each time."""
    if not type_.params:
        return type_
    if depth == 0:
        return DYN
    return Type(type_.name, tuple(cut_off(each, depth - 1) for each in type_.params))
