"""Make `wherry/api/facts.json`, the table of facts about Kubernetes' built-in types.

    KUBECONFIG=... python tools/generate_facts.py KUBE_APISERVER

KUBECONFIG names a real Kubernetes 1.34 server, KUBE_APISERVER is its x86-64 Linux binary, and
kubectl is on the PATH. Three sources are joined, since none is complete: the server's OpenAPI has
types, merge keys, enums and defaults; the protobuf descriptors in the binary have field numbers;
the binary's Go type data says which fields are pointers and which are written even when empty.
"""

import json
import re
import subprocess
import sys
import zlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from go_types import GoField, json_structs
from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
)
from google.protobuf.message import DecodeError

Json = dict[str, Any]
TARGET = Path(__file__).parents[1] / "wherry/api/facts.json"
LEAVES = {"RawExtension": "Raw", "FieldsV1": "Raw"} | {
    name: name for name in ("Time", "MicroTime", "Quantity", "IntOrString")
}
COPIED = {
    "x-kubernetes-patch-merge-key": "merge_key",
    "x-kubernetes-patch-strategy": "patch_strategy",
    "x-kubernetes-list-type": "list_type",
    "x-kubernetes-list-map-keys": "list_keys",
    "x-kubernetes-map-type": "map_type",
    "enum": "enum",
}


def main(api_server: str) -> None:
    binary = Binary(Path(api_server).read_bytes())
    lines = [
        f'"{short(name)}":' + json.dumps(facts(name, schema, binary), separators=(",", ":"))
        for name, schema in sorted(served_schemas().items())
        if name.rpartition(".")[2] not in LEAVES
    ]
    TARGET.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"wrote {len(lines)} types to {TARGET}")


class Binary:
    """What a Go binary knows about the API's types, by their protobuf names."""

    def __init__(self, content: bytes) -> None:
        self.structs = {
            name.replace("-", "_"): fields for name, fields in json_structs(content).items()
        }
        self.messages: dict[str, DescriptorProto] = {
            f"{file.package}.{message.name}": message
            for file in descriptors(content)
            for message in file.message_type
        }

    def fields(self, name: str, keys: Collection[str]) -> dict[str, tuple[list[int], GoField]]:
        """Each JSON key's path of protobuf numbers: longer than one inside an inlined struct."""
        if not keys or name not in self.messages:
            return {}
        spelling = {re.sub("[$-]", "", key.lower()): key for key in keys}  # `$ref` is `ref`.
        own, inlined = {}, {}
        for field in self.messages[name].field:
            if key := field.name if field.name in keys else spelling.get(field.name.lower()):
                own[key] = [field.number], self.structs[name][key]
            elif is_single_message(field) and "" in self.structs.get(name, {}):
                for key, (path, go) in self.fields(field.type_name[1:], keys).items():
                    inlined[key] = [field.number, *path], go
        return inlined | own


def is_single_message(field: FieldDescriptorProto) -> bool:
    return field.type == field.TYPE_MESSAGE and field.label != field.LABEL_REPEATED


def descriptors(binary: bytes) -> Iterator[FileDescriptorProto]:
    """Generated Go code embeds each .proto file's descriptor as a gzip stream."""
    for header in re.finditer(b"\x1f\x8b\x08\0\0\0\0\0", binary):
        stream = binary[header.start() : header.start() + 400_000]
        try:
            file = FileDescriptorProto.FromString(zlib.decompressobj(wbits=31).decompress(stream))
        except (zlib.error, DecodeError):
            continue
        if file.name.startswith("k8s.io/"):
            yield file


def served_schemas() -> dict[str, Json]:
    def fetch(url: str) -> Any:
        return json.loads(subprocess.check_output(["kubectl", "get", "--raw", url]))

    return {
        name: schema
        for path, entry in sorted(fetch("/openapi/v3")["paths"].items())
        if re.fullmatch(r"api/v1|apis/[^/]+/v\d+", path)
        for name, schema in fetch(entry["serverRelativeURL"])["components"]["schemas"].items()
        if name.startswith("io.k8s.")
    }


def facts(name: str, schema: Json, binary: Binary) -> Json:
    properties = schema.get("properties", {})
    protobuf_name = "k8s.io." + name.removeprefix("io.k8s.").replace("-", "_")
    in_binary = binary.fields(protobuf_name, properties)
    entry: Json = {"openapi_name": name, "fields": {}}
    kinds = schema.get("x-kubernetes-group-version-kind", [])
    if 0 < len(kinds) < 4:  # DeleteOptions and WatchEvent belong to every group.
        entry["kinds"] = [[f"{k['group']}/{k['version']}".lstrip("/"), k["kind"]] for k in kinds]
    if schema.get("x-kubernetes-map-type") == "atomic":
        entry["atomic"] = True
    for key, declared in properties.items():
        field = {"type": type_of(declared)}
        field |= {ours: declared[theirs] for theirs, ours in COPIED.items() if theirs in declared}
        optional: Json = {"required": key in schema.get("required", ())}
        optional["default"] = declared.get("default")
        if key in in_binary:
            path, go = in_binary[key]
            optional |= {"protobuf": path, "pointer": go.pointer, "always": not go.omitempty}
        entry["fields"][key] = field | {fact: value for fact, value in optional.items() if value}
    return entry


def type_of(schema: Mapping[str, Any]) -> str:
    if reference := schema.get("allOf", [schema])[0].get("$ref"):
        name = reference.rpartition("/")[2]
        return LEAVES.get(name.rpartition(".")[2]) or short(name)
    match schema.get("type"):
        case "array":
            return "[]" + type_of(schema["items"])
        case "object" if "additionalProperties" in schema:
            return "{}" + type_of(schema["additionalProperties"])
        case "integer":
            return "int32" if schema.get("format") == "int32" else "int64"
        case "string":
            return "bytes" if schema.get("format") == "byte" else "string"
        case "boolean":
            return "bool"
        case "number":
            return "float"
    return "any"


def short(name: str) -> str:
    """`io.k8s.api.core.v1.Pod` becomes `core.v1.Pod`."""
    return ".".join(name.split(".")[-3:])


if __name__ == "__main__":
    main(*sys.argv[1:])
