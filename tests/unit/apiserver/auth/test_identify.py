import base64
import time

import jwt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from support.access import MemoryStore, binding, pod, role, rule, thing

from wherry.api.errors import BadRequest, Forbidden, Unauthorized
from wherry.api.kinds import SERVICE_ACCOUNTS
from wherry.api.times import format_time, now
from wherry.apiserver.auth.account_tokens import ISSUER, claims_for, reference
from wherry.apiserver.auth.credentials import parse_tokens
from wherry.apiserver.auth.gate import Gate
from wherry.apiserver.auth.memo import Memo
from wherry.apiserver.call import User
from wherry.apiserver.settings import Settings
from wherry.cluster import certificates

SIGNED_IN = "system:authenticated"


def with_uid(thing, uid, **metadata):
    return {**thing, "metadata": {**thing["metadata"], "uid": uid, **metadata}}


ROBOT = with_uid(thing(SERVICE_ACCOUNTS, "robot", "a"), "1")
HOLDER = with_uid(pod("holder", "a"), "2")


@pytest.fixture
def store():
    return MemoryStore(ROBOT, HOLDER)


@pytest.fixture
def gate(store, tmp_path):
    (tmp_path / "tokens.csv").write_text('root,admin,0,system:masters\nsesame,ann,7,"a,b"\n')
    (tmp_path / "service-account.key").write_bytes(certificates.new_key())
    return Gate(store, Settings(tmp_path))


@pytest.fixture
def pass_time(monkeypatch):
    start = time.time()
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: start + seconds)


def claims(audience=ISSUER, **named):
    return claims_for(ROBOT, named, [audience], int(time.time()), 600)


async def user_of(gate, token, *headers):
    sent = [("authorization", f"Bearer {token}"), *headers]
    return (await gate.identify([(k.encode(), v.encode()) for k, v in sent], None)).user


@pytest.mark.parametrize(
    ("headers", "name"),
    [
        ([], "system:anonymous"),
        ([(b"authorization", b"Basic sesame")], "system:anonymous"),
        ([(b"authorization", b"Bearer ")], "system:anonymous"),
        ([(b"authorization", b"bEARER sesame")], "ann"),
        (
            [
                (
                    b"sec-websocket-protocol",
                    b"v5, base64url.bearer.authorization.k8s.io." + base64.b64encode(b"sesame"),
                )
            ],
            "ann",
        ),
    ],
)
async def test_where_a_token_is_looked_for(gate, headers, name):
    assert (await gate.identify(headers, None)).user.name == name


async def test_an_edit_of_the_file_of_tokens_counts_at_once(gate, tmp_path):
    assert await user_of(gate, "sesame") == User("ann", ("a", "b", SIGNED_IN), "7")
    (tmp_path / "tokens.csv").write_text("other,bob,8\n")
    with pytest.raises(Unauthorized):
        await user_of(gate, "sesame")
    assert (await user_of(gate, "other")).name == "bob"
    (tmp_path / "tokens.csv").unlink()
    with pytest.raises(Unauthorized):
        await user_of(gate, "other")


def test_a_bad_line_of_tokens_is_left_out_and_not_logged(caplog):
    users = parse_tokens('# a,b,c\r\nsecret,short\r\n,empty,1\r\n"open,x,1\r\ngood,ann,1,""\r\n')
    assert users == {"good": User("ann", (SIGNED_IN,), "1")}
    assert "line 2" in caplog.text
    assert "secret" not in caplog.text


async def test_a_token_that_we_did_not_sign_as_it_is_is_refused(gate):
    head, _, signature = gate.account_tokens.sign(claims()).split(".")
    other_body = gate.account_tokens.sign(claims()).split(".")[1]
    for token in (
        f"{head}.{other_body}.{signature}",
        jwt.encode(claims(), None, "none"),
        jwt.encode(claims(), "k" * 32, "HS256"),
        jwt.encode(claims(), certificates.new_key(), "ES256"),
        gate.account_tokens.sign({**claims(), "iss": "https://elsewhere"}),
        gate.account_tokens.sign({"iss": ISSUER}),
        gate.account_tokens.sign(claims("vault")),
        base64.b64encode(b"[" * 30000).decode() + "..",
        "é.é.é",
        "..",
    ):
        with pytest.raises(Unauthorized, match=r"^Unauthorized$"):
            await user_of(gate, token)


async def test_a_remembered_token_still_expires(gate, pass_time):
    token = gate.account_tokens.sign(claims())
    assert (await user_of(gate, token)).name == "system:serviceaccount:a:robot"
    pass_time(700)
    with pytest.raises(Unauthorized):
        await user_of(gate, token)


@pytest.mark.parametrize("anchor", [ROBOT, HOLDER], ids=["account", "pod"])
async def test_a_remembered_token_dies_with_what_it_names(gate, store, anchor):
    token = gate.account_tokens.sign(claims(pod=reference(HOLDER), node={"name": "gone"}))
    assert ("authentication.kubernetes.io/pod-uid", ("2",)) in (await user_of(gate, token)).extra
    assert store.syncs == 0
    store.put(with_uid(anchor, "a namesake"))
    with pytest.raises(Unauthorized):
        await user_of(gate, token)


async def test_a_pod_that_lingers_keeps_its_token_for_a_minute(gate, store, pass_time):
    token = gate.account_tokens.sign(claims(pod=reference(HOLDER)))
    store.put(with_uid(HOLDER, "2", deletionTimestamp=format_time(now())))
    assert (await user_of(gate, token)).uid == "1"
    pass_time(62)
    with pytest.raises(Unauthorized):
        await user_of(gate, token)


async def test_a_token_newer_than_the_cache_is_accepted(gate, store):
    store.put(with_uid(ROBOT, "an older namesake"))
    store.put(ROBOT, lagging=True)
    assert (await user_of(gate, gate.account_tokens.sign(claims()))).uid == "1"


def certificate(**options):
    pair = certificates.issue(certificates.new_authority("ca"), "eve", group="ops", **options)
    return x509.load_pem_x509_certificate(pair.certificate).public_bytes(Encoding.DER)


async def test_a_certificate_names_its_holder_until_it_expires(gate, pass_time):
    der = certificate(client=True)
    user = (await gate.identify([], der)).user
    assert (user.name, user.groups) == ("eve", ("ops", SIGNED_IN))
    pass_time(certificates.LIFETIME.total_seconds() + 60)
    with pytest.raises(Unauthorized):
        await gate.identify([], der)


async def test_a_serving_certificate_is_no_identity(gate):
    der = certificate(hosts=["node-1"])
    with pytest.raises(Unauthorized):
        await gate.identify([], der)
    assert (await gate.identify([(b"authorization", b"Bearer sesame")], der)).user.name == "ann"


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"user": "bob"}, User("bob", (SIGNED_IN,))),
        ({"user": "system:anonymous"}, User("system:anonymous", ("system:unauthenticated",))),
        (
            {"user": "system:serviceaccount:a:b"},
            User(
                "system:serviceaccount:a:b",
                ("system:serviceaccounts", "system:serviceaccounts:a", SIGNED_IN),
            ),
        ),
        (
            {"user": "zoë", "group": "g", "uid": "9", "extra-a.io%2fb": "c"},
            User("zoë", ("g", SIGNED_IN), "9", (("a.io/b", ("c",)),)),
        ),
    ],
)
async def test_whom_a_caller_becomes(gate, headers, expected):
    sent = [(f"impersonate-{name}", value) for name, value in headers.items()]
    assert await user_of(gate, "root", *sent) == expected


@pytest.mark.parametrize("header", ["group", "uid", "extra-scope"])
async def test_each_part_of_a_disguise_needs_a_user_and_a_right_of_its_own(gate, store, header):
    store.put(role("r", rule("impersonate", "users")), binding("r", "ann"))
    as_bob, more = ("impersonate-user", "bob"), (f"impersonate-{header}", "system:masters")
    assert (await user_of(gate, "sesame", as_bob)).name == "bob"
    with pytest.raises(Forbidden, match='User "ann" cannot impersonate') as refused:
        await user_of(gate, "sesame", as_bob, more)
    assert refused.value.caller.name == "ann"
    with pytest.raises(BadRequest):
        await user_of(gate, "root", more)


def test_a_full_memo_forgets_its_oldest_entry():
    memo = Memo(2)
    for key in "abc":
        memo.keep(key, 1)
    assert list(memo) == ["b", "c"]
