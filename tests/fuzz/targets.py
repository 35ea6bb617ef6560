"""Every parser that we wrote, with inputs to start from and the only error that it may raise."""

import base64
import io
import random
import tarfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import parse_qsl

import msgspec
from support import cel_cases, custom
from support import schema_cases as cases
from support.schema_cases import DEPLOYMENT, writer

from wherry.api import quantity, selectors, times, yaml_codec
from wherry.api.errors import ApiError
from wherry.api.objects import encode
from wherry.apiserver.aggregation import documents
from wherry.apiserver.auth.credentials import parse_tokens
from wherry.apiserver.cel.schema_rules import Rules, check_rules
from wherry.apiserver.custom import CUSTOM_RESOURCE_DEFINITION
from wherry.apiserver.custom.declaration import storage_of
from wherry.apiserver.custom.extensions import embedded_faults, repeated_items
from wherry.apiserver.custom.nodes import Node
from wherry.apiserver.custom.outline import read_outline
from wherry.apiserver.custom.pruning import fill_defaults
from wherry.apiserver.custom.shapes import shape_of
from wherry.apiserver.custom.validation import Validator
from wherry.apiserver.custom.versions import Family
from wherry.apiserver.options import Continuation
from wherry.apiserver.presentation import negotiate
from wherry.apiserver.schema import bodies, patches
from wherry.apiserver.schema.apply import LAST_APPLIED, apply
from wherry.apiserver.schema.conform import conform
from wherry.apiserver.schema.ownership import record_update
from wherry.apiserver.target import parse_target
from wherry.apiserver.webhooks import reviews
from wherry.apiserver.webhooks.caller import CallFailed
from wherry.apiserver.webhooks.client_config import Endpoint, validate_client_config
from wherry.cli.jsonpath import Path, Template
from wherry.cli.wait import parse_test
from wherry.cluster.archives import archive
from wherry.cluster.endpoints import parse_endpoint
from wherry.cluster.settings import Settings
from wherry.cluster.snapshots import objects, tars
from wherry.failure import Failure
from wherry.kubelet import exposition, pull_secrets
from wherry.kubelet.linux.frames import LogDecoder
from wherry.kubelet.logs import parse_request
from wherry.kubelet.streams import spdy
from wherry.rules.images import qualified
from wherry.rules.schedules import parse_schedule

CONFIGS = [cases.deployment(random.Random(seed)) for seed in range(5)]
LIVE = apply(DEPLOYMENT, None, CONFIGS[0], writer("a"), False, [])
LIVE["metadata"]["annotations"] = {LAST_APPLIED: encode(CONFIGS[0]).decode()}
LIVE["metadata"]["creationTimestamp"] = "2030-01-01T00:00:00Z"
LIVE_TEXT = encode(LIVE)
NOW = datetime(2030, 1, 1, tzinfo=UTC)


@dataclass
class Target:
    parse: Callable[[bytes], object]
    refusal: type[Exception] | tuple[()]
    seeds: list[bytes]

    def run(self, data):
        with suppress(self.refusal):
            self.parse(data)
        assert encode(LIVE) == LIVE_TEXT


def of_text(parse, refusal, *seeds):
    return Target(
        lambda data: parse(data.decode(errors="replace")), refusal, [s.encode() for s in seeds]
    )


def write(value):
    """As the server goes on with a body, and then with the next apply to what it stored."""
    new = conform(DEPLOYMENT, value, [])
    assert conform(DEPLOYMENT, new, []) == new
    record_update(DEPLOYMENT, LIVE, new, writer("b"))
    apply(DEPLOYMENT, new, CONFIGS[1], writer("a"), False, [])


def body(content_type):
    return lambda data: write(bodies.decode_body(data, content_type, []))


def patch(content_type):
    return lambda data: write(patches.patched(DEPLOYMENT, LIVE, data, content_type, []))


def apply_as_each(data):
    config = bodies.decode_body(data, bodies.APPLY, [])
    for manager, force in ("a", False), ("b", True), ("kubectl", False):
        apply(DEPLOYMENT, LIVE, config, writer(manager), force, [])


def yaml_round_trip(data):
    for document in yaml_codec.load_documents(data):
        (again,) = yaml_codec.load_documents(yaml_codec.dump(document.value).encode())
        assert again.value == document.value


def canonical_quantity(text):
    assert quantity.parse_quantity(quantity.canonical(text)) == quantity.parse_quantity(text)


def label_selector(text):
    selectors.parse_labels(text).matches({"a": "1", "env": "prod"})


def request_line(text):
    method, _, url = text.partition(" ")
    path, _, query = url.partition("?")
    return parse_target(method, path, dict(parse_qsl(query))).key


def log_options(text):
    parse_request(dict(parse_qsl(text)), NOW)


def schedule(text):
    if following := parse_schedule(text).next_after(NOW):
        assert following > NOW


def pull_secret(data):
    encoded = {".dockerconfigjson": base64.b64encode(data).decode()}
    entries = pull_secrets.entries_of({"type": "kubernetes.io/dockerconfigjson", "data": encoded})
    pull_secrets.logins_for("registry.example:5000/team/app:1", entries)


def webhook_answer(data):
    review = reviews.review_of({"uid": "u"}, ["v1"])
    response = reviews.response_in(
        {**review, "response": bodies.decode_json(data, None)}, review, True
    )
    encode(reviews.denial("a.b.c", response).status())


def webhook_url(text):
    if not list(validate_client_config({"url": text}, "")):
        assert Endpoint.of({"url": text}).path.isascii()


def extension_documents(data):
    encode([documents.read_resources(data, "a", "v1"), documents.read_openapi_query(data, "/a")])


def spdy_opening():
    deflater, block = zlib.compressobj(zdict=spdy.DICTIONARY), b"\0\0\0\1\0\0\0\1a\0\0\0\1b"
    headers = deflater.compress(block) + deflater.flush(zlib.Z_SYNC_FLUSH)
    opening = spdy.control_frame(spdy.SYN_STREAM, (1).to_bytes(4) + bytes(6) + headers)
    return opening + spdy.data_frame(1, b"hello", last=True)


OBJECTS = [LIVE_TEXT, *map(encode, CONFIGS)]
YAML = [
    yaml_codec.dump(CONFIGS[0]).encode(),
    b"a: &x [0644, !!str 1, {<<: {b: ~}}]\nc: *x\n---\n|\n d",
]
STEPS = [
    {"op": "test", "path": "/metadata/name", "value": "web"},
    {"op": "add", "path": "/spec/template/spec/containers/-", "value": {"name": "z"}},
    {"op": "copy", "from": "/spec/template/metadata/labels", "path": "/metadata/labels"},
    {"op": "move", "from": "/metadata/labels/app", "path": "/metadata/labels/a~1b"},
    {"op": "replace", "path": "/spec/replicas", "value": 2},
    {"op": "remove", "path": "/spec/template/spec/containers/-1"},
]
STRATEGIC = [cases.strategic_patch(random.Random(seed)) for seed in range(8)]
TEMPLATES = [
    '{range .spec.template.spec.containers[*]}{.name}{"\\n"}{end}',
    "{..containers[?(@.name!='a')].env[0:2:1]['name','value']} {.spec.template..ports[-1]}",
    "{..ports[?(@.containerPort>=80)]}{.metadata.annotations.a\\.b}{$.*}",
]


def scraped(data):
    return [
        exposition.labels_in(e) for each in exposition.parse(data).values.values() for e in each
    ]


def cel_rule(text):
    schema = cel_cases.schema_with(text)
    list(check_rules(schema, "schema"))
    Rules(schema).validate({"spec": cel_cases.SPEC}, {"spec": {}})


WIDGET = custom.struct(
    parts=custom.array(custom.struct(name=custom.STRING | {"default": "a"}), "map", ["name"]),
    size=custom.INTEGER | {"minimum": 1, "multipleOf": 2, "default": 2},
    since=custom.STRING | {"format": "date-time", "not": {"pattern": "^1"}},
    pod=custom.EMBEDDED | custom.FREE | {"default": {"apiVersion": "v1", "kind": "Pod"}},
)


def custom_definition(data):
    resource = CUSTOM_RESOURCE_DEFINITION
    new = conform(resource.schema, bodies.decode_json(data), [])
    resource.default(new)
    resource.prepare(new, None)
    if not list(resource.validate(new, None)):
        new["metadata"] |= {"name": "a", "uid": "1"}
        assert storage_of(Family(None, read_outline(encode(new)), 0)).schema


def custom_object(data):
    node = Node(WIDGET, is_root=True)
    fill_defaults(node, thing := conform(shape_of(node), bodies.decode_json(data), []))
    return (
        Validator(WIDGET).faults(thing),
        [*repeated_items(node, thing)],
        [*embedded_faults(node, thing)],
    )


TARGETS = {
    "custom-definition": Target(
        custom_definition, ApiError, [encode(custom.definition("a.b", custom.version(WIDGET)))]
    ),
    "custom-object": Target(
        custom_object,
        ApiError,
        [b'{"parts":[{},{"name":"b"}],"size":4.0,"since":"2030-01-01T00:00:00Z","pod":{"a":[1]}}'],
    ),
    "cel": of_text(cel_rule, (), *cel_cases.TRUE),
    "json": Target(body(bodies.JSON), ApiError, [*OBJECTS, b'{"a":1,"a":[{"b":1,"b":2}]}']),
    "yaml-body": Target(body(bodies.YAML), ApiError, YAML),
    "protobuf": Target(body(bodies.PROTOBUF), ApiError, [*map(cases.as_protobuf, CONFIGS)]),
    "json-patch": Target(patch(patches.JSON_PATCH), ApiError, [encode(STEPS)]),
    "merge-patch": Target(patch(patches.MERGE_PATCH), ApiError, OBJECTS),
    "strategic-patch": Target(patch(patches.STRATEGIC_PATCH), ApiError, STRATEGIC),
    "apply": Target(apply_as_each, ApiError, OBJECTS[1:]),
    "yaml": Target(yaml_round_trip, yaml_codec.YamlError, YAML),
    "quantity": of_text(canonical_quantity, ValueError, "1.5Gi", "-129e6", "+.25m", "1.125"),
    "label-selector": of_text(label_selector, ValueError, "env in (prod, a),!b,c!=d,a>0,e"),
    "field-selector": of_text(selectors.parse_fields, ValueError, r"a.b=c\,d,e!=,f==g"),
    "duration": of_text(times.parse_duration, ValueError, "1h30.5m", "-2µs"),
    "request-line": of_text(
        request_line, (), "GET /apis/apps/v1/watch/namespaces/a/pods/b/log?fieldSelector=a%3Db"
    ),
    "continue-token": of_text(Continuation.from_token, ApiError, "WzUsImEiLCJiIl0"),
    "endpoint": of_text(lambda text: parse_endpoint("--listen", text), Failure, "10.0.0.1:6444"),
    "tokens-file": of_text(parse_tokens, (), 'secret,ann,1,"a,b"\n# c\n'),
    "log-options": of_text(
        log_options, ApiError, "tailLines=1&sinceSeconds=5", "sinceTime=2030-01-01T00:00:00Z"
    ),
    "accept": of_text(
        negotiate, ApiError, "application/json;as=Table;v=v1;g=meta.k8s.io;q=0.9,*/*"
    ),
    "schedule": of_text(schedule, ValueError, "*/5 1-3,7 ? jan-mar MON", "@every 1h30m", "@daily"),
    "image": of_text(qualified, (), "docker.io/library/a_b:1@sha256:" + "0" * 64),
    "pull-secret": Target(
        pull_secret, ValueError, [b'{"auths":{"https://*.example:5000/v2/team":{"auth":"YTpi"}}}']
    ),
    "exposition": Target(
        scraped, exposition.ScrapeFailure, [b'# TYPE a counter\na{b="c\\"",d="",} 1e3 5\ne +Inf\n']
    ),
    "webhook-answer": Target(
        webhook_answer,
        (ApiError, CallFailed),
        [
            b'{"uid":"u","patch":"W10=","patchType":"JSONPatch","status":{"details":{"causes":[{}]}}}'
        ],
    ),
    "webhook-url": of_text(webhook_url, (), "https://[::1]:8443/a%20b", "https://u@a.b/c?d#e"),
    "extension-documents": Target(
        extension_documents,
        (),
        [
            b'{"resources":[{"name":"a/b","verbs":["get"]}],"paths":{"a":{"serverRelativeURL":"/a?h"}}}'
        ],
    ),
    "spdy": Target(lambda data: list(spdy.Codec().feed(data)), spdy.Malformed, [spdy_opening()]),
    "snapshot-objects": Target(
        lambda data: objects.adapted(
            objects.parse_dump(data.splitlines())[1], Settings(nodes={"a": 11})
        ),
        (ValueError, msgspec.MsgspecError, Failure),
        [
            b"9\n5 %b %b"
            % (
                base64.b64encode(b"/wherry/objects/nodes/a"),
                base64.b64encode(b'{"format":1}\n{"metadata":{},"spec":{}}'),
            )
        ],
    ),
    "snapshot-volumes": Target(
        lambda data: tars.check_entries(io.BytesIO(data)),
        (OverflowError, ValueError, tarfile.TarError),
        [archive({"volumes/" + "a" * 120: b"b"}, 0o600)[:2560]],
    ),
    "docker-log": Target(
        lambda data: LogDecoder(tty=False, timestamps=True).feed(data), (), [b"\1\0\0\0\0\0\0\3a b"]
    ),
    "jsonpath": of_text(lambda text: Template(text).render(LIVE), Failure, *TEMPLATES),
    "jsonpath-column": of_text(lambda text: Path.relaxed(text).find(LIVE), Failure, "spec.*[0]"),
    "wait-condition": of_text(
        lambda text: parse_test(text)(LIVE), Failure, "condition=A=b", "jsonpath={.kind}=Deployment"
    ),
}
