"""Valid objects of the built-in kinds, a seeded way to damage them, and a run of their hooks."""

import re
from pathlib import Path

import yaml

from wherry.api.facts import type_facts, type_name
from wherry.api.objects import clone
from wherry.apiserver.kinds import RESOURCES, infrastructure
from wherry.apiserver.kinds.metadata import validate_metadata
from wherry.apiserver.schema.conform import conform
from wherry.apiserver.schema.model import builtin_schema
from wherry.apiserver.settings import Settings

_MORE = yaml.safe_load(Path(__file__).with_name("infrastructure_samples.yaml").read_text())
INFRASTRUCTURE = {
    kind: {"kind": kind, "metadata": {"name": "sample"}, **rest} for kind, rest in _MORE.items()
}
SAMPLES = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text()) | INFRASTRUCTURE
SETTINGS = Settings(Path())
BY_KIND = {
    (each.kind.api_version, each.kind.name): each
    for each in (*RESOURCES, *infrastructure.RESOURCES)
    if not each.observe
}

_TEXTS = [
    *("", "a", "web", "data", "Bad_Name", "a.b", "a/b/c", "-x", "x-", "x" * 64, "é", " x", "a=b"),
    *("/abs", "../up", "..data", "None", "10.0.0.300", "127.0.0.1", "fd00::1", "10.1.0.0/24"),
    *("In", "Exists", "Gt", "Always", "linux", "windows", "metadata.name", "metadata.labels['a']"),
    *("limits.cpu", "cpu", "example.com/x"),
]
_KEYS = [
    *("cpu", "memory", "storage", "hugepages-2Mi", "example.com/gpu", "pods", "app", "a b", ".."),
    *("beta.kubernetes.io/os", "controller.kubernetes.io/pod-deletion-cost", "a/b/c"),
    *("kubernetes.io/config.mirror", "container.apparmor.security.beta.kubernetes.io/web"),
    *("seccomp.security.alpha.kubernetes.io/pod", "tls.crt", ".dockerconfigjson"),
]
_NUMBERS = [-1, 0, 1, 2, 80, 600, 30500, 70000]
_SCALARS = {
    "string": _TEXTS,
    "Raw": [{}, {"a": 1}, 3],
    "bool": [True, False],
    "int32": _NUMBERS,
    "int64": [*_NUMBERS, 2**33],
    "bytes": ["", "e30=", "eA=="],
    "Time": ["2020-01-01T00:00:00Z"],
    "MicroTime": ["2020-01-01T00:00:00.000000Z"],
    "Quantity": ["0", "-1", "1", "100m", "1500u", "2Mi", "3Mi", "1Gi"],
    "IntOrString": [0, -1, 80, 70000, "", "http", "80", "0%", "50%", "150%"],
}
_SERVERS_OWN = {"apiVersion", "kind", "managedFields", "resourceVersion", "uid", "namespace"}
_SERVERS_OWN |= {"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"}
_SERVERS_OWN |= {"generation", "selfLink"}


def sample(name, **changes):
    return edited(SAMPLES[name], changes)


def edited(thing, changes):
    """A copy with new values at paths such as `spec.ports[0].name`. None removes one."""
    thing = clone(thing)
    for path, value in changes.items():
        *way, last = [int(s) if s.isdigit() else s for s in re.findall(r"[^.\[\]]+", path)]
        holder = thing
        for step in way:
            holder = holder[step] if isinstance(step, int) else holder.setdefault(step, {})
        if value is None:
            del holder[last]
        else:
            holder[last] = clone(value)
    return thing


def mutated(thing, random, times=1, within=""):
    """A copy that still has the schema's types, with fields set, removed or repeated at random."""
    thing = clone(thing)
    for _ in range(times):
        root = type_name(thing["apiVersion"], thing["kind"])
        places = [each for each in _structs(thing, root, "") if each[2].startswith(within)]
        holder, facts, path = random.choice(places)
        fixed = _SERVERS_OWN if path in ("", ".metadata") else set()
        names = list(holder if holder and random.random() < 0.5 else facts.fields)
        name = random.choice(names)
        if (
            name in fixed
            or name == "managedFields"
            or (not path and name in ("metadata", "spec", "status"))
        ):
            continue
        chance = random.random()
        if name in holder and chance < 0.25:
            del holder[name]
        elif isinstance(holder.get(name), list) and holder[name] and chance < 0.6:
            holder[name].append(clone(random.choice(holder[name])))
        else:
            holder[name] = _value(facts.fields[name].type, facts.fields[name].enum, random)
    return thing


def _structs(value, type_, path):
    if type_.startswith("[]"):
        for item in value or ():
            yield from _structs(item, type_[2:], path)
    elif type_.startswith("{}"):
        for item in (value or {}).values():
            yield from _structs(item, type_[2:], path)
    elif "." in type_ and isinstance(value, dict) and "managedFields" not in path:
        facts = type_facts(type_)
        yield value, facts, path
        for name, child in value.items():
            yield from _structs(child, facts.fields[name].type, f"{path}.{name}")


def _value(type_, enum, random):
    if type_.startswith("[]"):
        return [_value(type_[2:], enum, random) for _ in range(random.choice([0, 1, 1, 2]))]
    if type_.startswith("{}"):
        return {key: _value(type_[2:], (), random) for key in random.sample(_KEYS, 1)}
    if "." not in type_:
        return random.choice(enum if enum and random.random() < 0.7 else _SCALARS[type_])
    fields = type_facts(type_).fields
    share = min(0.5, 2 / len(fields))
    return {
        name: _value(field.type, field.enum, random)
        for name, field in fields.items()
        if name != "managedFields" and random.random() < (0.8 if field.required else share)
    }


def written(sent, old=None, part=None, taken=frozenset(), settings=SETTINGS, admit=None):
    """What the hooks make of a write, in the server's order: the object and its faults."""
    resource = BY_KIND[sent["apiVersion"], sent["kind"]]
    schema = builtin_schema(sent["apiVersion"], sent["kind"])
    new = conform(schema, sent, [])
    if old:  # The URL has it.
        new["metadata"]["name"] = old["metadata"]["name"]
    if resource.kind.namespaced:
        new["metadata"].setdefault("namespace", "default")
    if not part and "status" in new and (old or not resource.status_on_create):
        new["status"] = clone(old["status"]) if old else conform(schema, {}, [])["status"]
    resource.default(new)
    if admit:
        admit(new)
    if part:
        resource.subresource[part].prepare(new, old)
        faults = list(resource.subresource[part].validate(new, old))
    else:
        resource.prepare(new, old)
        faults = [*resource.allocate(new, old, taken, settings), *resource.validate(new, old)]
    return new, [
        *validate_metadata(new, old, resource.name_rule, resource.kind.namespaced),
        *faults,
    ]


def stored(sent, old=None, **options):
    new, faults = written(sent, old, **options)
    assert faults == []
    return new
