"""Seeded, valid Deployments and patches of them, over few names so that they often collide."""

from wherry.api.objects import encode
from wherry.apiserver.schema.conform import conform
from wherry.apiserver.schema.model import builtin_schema
from wherry.apiserver.schema.ownership import Writer

DEPLOYMENT = builtin_schema("apps/v1", "Deployment")
CONFIG_MAP = builtin_schema("v1", "ConfigMap")


def writer(manager, second=0, api_version="apps/v1", subresource=""):
    return Writer(manager, api_version, subresource, f"2030-01-01T00:00:{second:02}Z")


def some(random, names="abcde"):
    return random.sample(list(names), random.randint(0, len(names) - 1))


def partly(random, **fields):
    return {name: value for name, value in fields.items() if random.random() < 0.5}


def labels(random):
    return {name: random.choice("xy") for name in some(random, "abc")}


def container(random, name):
    return {"name": name, "image": "hello:1"} | partly(
        random,
        args=some(random, "ab"),
        env=[{"name": each, "value": random.choice("xxy")} for each in some(random)],
        ports=[
            {"containerPort": port} | partly(random, protocol=random.choice(["TCP", "UDP"]))
            for port in some(random, [80, 81, 82])
        ],
        resources=partly(random, limits=partly(random, cpu=random.choice("12"), memory="1Gi")),
        securityContext=partly(random, runAsUser=random.randint(0, 1), privileged=False),
        stdin=random.random() < 0.5,
    )


def deployment(random, name="web"):
    finalizers = [f"example.com/{each}" for each in some(random)]
    pod = {"containers": [container(random, each) for each in some(random, "abcd") or "a"]}
    pod |= partly(
        random,
        nodeSelector=labels(random),
        volumes=[
            {"name": each, "emptyDir": partly(random, medium="Memory")} for each in some(random)
        ],
    )
    template = {"metadata": {"labels": {"app": "web"} | labels(random)}, "spec": pod}
    surge = partly(random, maxSurge=random.choice([1, "50%"]))
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name} | partly(random, labels=labels(random), finalizers=finalizers),
        "spec": {"selector": {"matchLabels": {"app": "web"}}, "template": template}
        | partly(
            random, replicas=random.randint(0, 1), strategy=partly(random, rollingUpdate=surge)
        ),
    }


def stored_deployment(random):
    return conform(DEPLOYMENT, deployment(random), [])


def strategic_patch(random):
    """With every directive. Now and then it is one that must be refused."""

    def keyed(name, make):
        order = some(random)
        items = [make(each) for each in order if random.random() < 0.6]
        items += [{"name": each, "$patch": "delete"} for each in some(random)[:2]]
        items += [{"$patch": "replace"}] * (random.random() < 0.1)
        order = order[:: -1 if random.random() < 0.05 else 1]
        ordering = {f"$setElementOrder/{name}": [{"name": each} for each in order]}
        return partly(random, **{name: items}, **ordering)

    def changed_container(name):
        variables = keyed("env", lambda each: {"name": each, "value": random.choice(["z", None])})
        return {"name": name, "image": "hello:2"} | variables | partly(random, args=["z"])

    def volume(name):
        return {"name": name, "hostPath": {"path": "/a"}, "$retainKeys": ["name", "hostPath"]}

    order = [f"example.com/{each}" for each in some(random, "abc")]
    metadata = partly(
        random,
        labels=random.choice([None, {"a": None, "d": "z"}, {"$patch": "replace", "e": "z"}]),
        finalizers=order[:2],
        **{"$deleteFromPrimitiveList/finalizers": [f"example.com/{random.choice('de')}"]},
        **{"$setElementOrder/finalizers": order},
    )
    pod = keyed("containers", changed_container) | keyed("volumes", volume)
    pod |= partly(random, nodeSelector={"$patch": "delete"})
    strategy = {"$retainKeys": ["type"], "type": "Recreate"}
    spec = {"template": {"spec": pod}} | partly(random, strategy=strategy)
    return encode({"metadata": metadata, "spec": spec})


def as_protobuf(thing):
    schema = builtin_schema(thing["apiVersion"], thing["kind"])
    names = wire(1, thing["apiVersion"].encode()) + wire(2, thing["kind"].encode())
    return b"k8s\0" + wire(1, names) + wire(2, _message(schema, thing))


def wire(number, value):
    """One field of a protobuf message."""
    if isinstance(value, bytes):
        return _varint(number << 3 | 2) + _varint(len(value)) + value
    return _varint(number << 3) + _varint(value % 2**64)


def _varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _message(schema, value):
    if schema.type == "IntOrString":
        return wire(1, 1) + wire(3, value.encode()) if type(value) is str else wire(2, value)
    if schema.type == "Quantity":
        return wire(1, value.encode())
    if schema.type != "object":
        return value.encode() if type(value) is str else int(value)
    data = b""
    for name, item in value.items():
        if not (field := schema.fields[name]).protobuf:
            continue
        if field.schema.type == "list":
            parts = [_message(field.schema.item, each) for each in item]
        elif values := field.schema.items:
            parts = [wire(1, k.encode()) + wire(2, _message(values, v)) for k, v in item.items()]
        else:
            parts = [_message(field.schema, item)]
        for part in parts:
            for number in reversed(field.protobuf):
                part = wire(number, part)
            data += part
    return data
