"""Lists, versions, watches and their forms, on a real etcd."""

import random
from contextlib import suppress
from itertools import islice

import pytest
from support.wire import Wire, another_api_server, config_map, names, refusal, version

from wherry.testing.namespaces import scratch_namespace

MAPS = "/api/v1/namespaces/{ns}/configmaps"


def shown_as(kind):
    return {"accept": f"application/json;as={kind};v=v1;g=meta.k8s.io"}


def summary(events):
    return [(event["type"], event["object"]["metadata"]["name"]) for event in events]


@pytest.fixture
def wire(api_server):
    with scratch_namespace(api_server.client) as name, Wire(api_server.config, name) as client:
        yield client


def test_every_page_comes_from_the_first_pages_revision(wire):
    for name in "edcba":
        wire.ok("POST", MAPS, config_map(name))
    pages = [wire.ok("GET", MAPS, params={"limit": 2})]
    wire.ok("DELETE", f"{MAPS}/c")
    wire.ok("PATCH", f"{MAPS}/d", {"data": {"key": "two"}})
    wire.ok("POST", MAPS, config_map("f"))
    while token := pages[-1]["metadata"].get("continue"):
        pages.append(wire.ok("GET", MAPS, params={"limit": 2, "continue": token}))
    assert [names(page) for page in pages] == [["a", "b"], ["c", "d"], ["e"]]
    assert {item["data"]["key"] for page in pages for item in page["items"]} == {"one"}
    assert len({version(page) for page in pages}) == 1
    assert [page["metadata"].get("remainingItemCount") for page in pages] == [3, 1, None]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        pytest.param({"resourceVersionMatch": "Exact"}, ["a"], id="exact"),
        pytest.param({"limit": 9}, ["a"], id="a limit implies exact"),
        pytest.param({"resourceVersionMatch": "NotOlderThan"}, ["a", "b"], id="not older"),
        pytest.param({}, ["a", "b"], id="not older by default"),
    ],
)
def test_a_list_at_a_version(wire, query, expected):
    then = version(wire.ok("POST", MAPS, config_map("a")))
    wire.ok("POST", MAPS, config_map("b"))
    wire.ok("GET", f"{MAPS}/b")
    assert names(wire.ok("GET", MAPS, params={"resourceVersion": then, **query})) == expected


def test_a_version_from_the_future_times_out_with_its_cause(wire):
    reply = wire.get(MAPS, params={"resourceVersion": 10**12})
    assert refusal(reply) == (504, "Timeout")
    assert reply.json()["details"]["causes"][0]["reason"] == "ResourceVersionTooLarge"


def test_history_that_is_gone_is_410_and_a_list_can_go_on_inconsistently(api_server, wire):
    for name in "abc":
        wire.ok("POST", MAPS, config_map(name))
    page = wire.ok("GET", MAPS, params={"limit": 1})
    wire.ok("DELETE", f"{MAPS}/b")
    with another_api_server(api_server) as config, Wire(config, wire.namespace) as newer:
        with newer.watch(MAPS, resourceVersion=version(page)) as events:
            (only,) = events
        assert (only["type"], only["object"]["code"]) == ("ERROR", 410)
        reply = newer.get(MAPS, params={"continue": page["metadata"]["continue"]})
        assert refusal(reply) == (410, "Expired")
        going_on = {"continue": reply.json()["metadata"]["continue"]}
        assert names(newer.ok("GET", MAPS, params=going_on)) == ["c"]


def test_a_watch_follows_its_selector_and_stamps_a_departure_with_its_own_version(wire):
    start = version(wire.ok("POST", MAPS, config_map("a")))
    with wire.watch(MAPS, resourceVersion=start, labelSelector="env=prod") as stream:
        written = [
            version(wire.ok("PATCH", f"{MAPS}/a", {"metadata": {"labels": labels}}))
            for labels in ({"env": "prod"}, {"step": "2"}, {"env": "test"})
        ]
        events = list(islice(stream, 3))
    assert summary(events) == [("ADDED", "a"), ("MODIFIED", "a"), ("DELETED", "a")]
    assert [version(event["object"]) for event in events] == written


def test_initial_events_end_with_a_marked_bookmark_and_the_watch_with_a_plain_one(wire):
    wire.ok("POST", MAPS, config_map("a"))
    query = {"sendInitialEvents": "true", "resourceVersionMatch": "NotOlderThan"}
    with wire.watch(MAPS, allowWatchBookmarks="true", timeoutSeconds=1, **query) as stream:
        added, marked, last = stream
    assert summary([added]) == [("ADDED", "a")]
    assert marked["object"]["metadata"]["annotations"] == {"k8s.io/initial-events-end": "true"}
    assert (last["type"], last["object"]["kind"]) == ("BOOKMARK", "ConfigMap")
    assert version(last["object"]) >= version(marked["object"]) >= version(added["object"])


def test_the_old_form_of_a_watch_can_name_one_object(wire):
    for name in "ab":
        wire.ok("POST", MAPS, config_map(name))
    with wire.watch("/api/v1/watch/namespaces/{ns}/configmaps/b", timeoutSeconds=1) as stream:
        assert summary(stream) == [("ADDED", "b")]


def test_a_watch_of_a_table_has_columns_only_at_first(wire):
    for name in "ab":
        wire.ok("POST", MAPS, config_map(name))
    with wire.watch(MAPS, headers=shown_as("Table")) as stream:
        first, second = (event["object"] for event in islice(stream, 2))
    assert [column["name"] for column in first["columnDefinitions"]] == ["Name", "Data", "Age"]
    assert (second["columnDefinitions"], second["rows"][0]["cells"][:2]) == (None, ["b", 1])


def test_metadata_alone_and_yaml_are_on_offer_but_protobuf_is_not(wire):
    made = wire.ok("POST", MAPS, config_map("a"))
    partial = {"kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1"}
    listed = wire.ok("GET", MAPS, headers=shown_as("PartialObjectMetadataList"))
    assert listed["kind"] == "PartialObjectMetadataList"
    assert listed["items"] == [{**partial, "metadata": made["metadata"]}]
    for path, asked in (MAPS, "PartialObjectMetadata"), (f"{MAPS}/a", "PartialObjectMetadataList"):
        assert refusal(wire.get(path, headers=shown_as(asked))) == (406, "NotAcceptable")
    assert "key: one\n" in wire.get(f"{MAPS}/a", headers={"accept": "application/yaml"}).text
    protobuf = {"accept": "application/vnd.kubernetes.protobuf"}
    assert refusal(wire.get(MAPS, headers=protobuf)) == (406, "NotAcceptable")


def test_a_review_has_no_table(wire):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    table = {"accept": "application/json;as=Table;g=meta.k8s.io;v=v1"}
    assert refusal(wire.post(path, json={}, headers=table)) == (406, "NotAcceptable")


def test_both_versions_of_an_event_are_one_object(wire):
    about = {"kind": "Pod", "namespace": wire.namespace, "name": "web"}
    event = {"metadata": {"name": "e"}, "involvedObject": about, "message": "hello"}
    wire.ok("POST", "/api/v1/namespaces/{ns}/events", event)
    newer = "/apis/events.k8s.io/v1/namespaces/{ns}/events"
    (seen,) = wire.ok("GET", newer, params={"fieldSelector": "regarding.name=web"})["items"]
    assert (seen["apiVersion"], seen["note"]) == ("events.k8s.io/v1", "hello")
    wire.ok("DELETE", f"{newer}/e")
    assert wire.ok("GET", "/api/v1/namespaces/{ns}/events")["items"] == []


def test_plain_and_aggregated_discovery_agree(wire):
    accept = {"accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}
    aggregated, plain = set(), set()
    for root in "/api", "/apis":
        reply = wire.get(root, headers=accept)
        assert reply.headers["content-type"] == accept["accept"]
        again = wire.get(root, headers={**accept, "if-none-match": reply.headers["etag"]})
        assert again.status_code == 304
        for group in reply.json()["items"]:
            for each in group["versions"]:
                path = "/".join(
                    filter(None, [root, group["metadata"].get("name"), each["version"]])
                )
                plain |= {(path, r["name"]) for r in wire.ok("GET", f"{path}/")["resources"]}
                for r in each["resources"]:
                    below = [f"/{sub['subresource']}" for sub in r["subresources"]]
                    aggregated |= {(path, r["resource"] + rest) for rest in ["", *below]}
    assert aggregated == plain
    assert {("/api/v1", "pods/log"), ("/apis/apps/v1", "deployments/scale")} <= plain


def test_health_and_version(wire):
    assert wire.ok("GET", "/version/")["minor"] == "34"
    assert [wire.get(path).text for path in ("/livez", "/readyz", "/healthz")] == ["ok"] * 3
    assert "[+]etcd ok" in wire.get("/readyz?verbose").text


def test_lists_and_watches_on_two_servers_agree_with_a_model(api_server, wire):
    """Writes go to either server. From any list on either, a watch must replay the rest."""
    chance, model, starts, changes = random.Random(7), {}, [], []
    with another_api_server(api_server) as config, Wire(config, wire.namespace) as other:
        for step in range(150):
            writer, reader = chance.choice([wire, other]), chance.choice([wire, other])
            name = chance.choice("abcdef")
            if name not in model:
                model[name] = writer.ok("POST", MAPS, config_map(name))
                changes.append(("ADDED", name))
            elif chance.random() < 0.3:
                writer.ok("DELETE", f"{MAPS}/{name}")
                del model[name]
                changes.append(("DELETED", name))
            else:
                model[name] = writer.ok("PATCH", f"{MAPS}/{name}", {"data": {"key": str(step)}})
                changes.append(("MODIFIED", name))
            listed = reader.ok("GET", MAPS)
            assert listed["items"] == [model[name] for name in sorted(model)]
            starts.append(version(listed))
        for index in chance.sample(range(149), 10):
            with chance.choice([wire, other]).watch(MAPS, resourceVersion=starts[index]) as stream:
                assert summary(islice(stream, 149 - index)) == changes[index + 1 :]


def test_a_watcher_that_never_reads_is_closed_and_delays_nobody(wire):
    start = version(wire.ok("POST", MAPS, config_map("big")))
    with wire.socket() as stalled:
        stalled.sendall(wire.head_of("GET", f"{MAPS}?watch=true&resourceVersion={start}"))
        with wire.watch(MAPS, resourceVersion=start, headers=shown_as("Table")) as keen:
            for count in range(60):
                value = str(count).ljust(900_000)
                written = wire.ok("PATCH", f"{MAPS}/big", {"data": {"key": value}})
                assert version(next(keen)["object"]) == version(written)
        received = bytearray()
        with suppress(ConnectionError):  # It is ended politely, or after a while cut off.
            while not received.endswith(b"\r\n0\r\n\r\n") and (piece := stalled.recv(1 << 20)):
                received += piece
    assert received.count(b'"MODIFIED"') < 40
    wire.ok("DELETE", f"{MAPS}/big")
