import base64

import pytest

from wherry.apiserver.store.envelope import FORMAT, Envelopes, Stamp
from wherry.failure import Failure

KEYS = {"new": bytes(range(32)), "old": bytes(32)}
PLACE, STAMP = "/wherry/objects/secrets/default/db", Stamp(FORMAT, "admin", "kubectl", 1.5)
SEALED = Envelopes({"old": KEYS["old"]}).seal(PLACE, STAMP, b"{}", encrypt=True)


@pytest.mark.parametrize(
    "value",
    [
        b'{"format":1,"user":"admin","manager":"kubectl","time":1.5}\n{"kind":"Secret"}',
        b'{"format":1,"user":"admin","manager":"kubectl","time":1.5,"key":"old"}\n'
        + base64.b64decode("tG+9pMTVv/NP9VpP4Jkd5FW5qQ6f6XnR83Uyh2bkLhnip08XJAjJgVFy+32q"),
    ],
    ids=["plain", "encrypted with a key that has since been replaced"],
)
def test_what_format_1_stored_still_opens(value):
    stamp, content = Envelopes(KEYS).open(PLACE, value)
    assert (stamp.user, stamp.manager, stamp.time) == ("admin", "kubectl", 1.5)
    assert content == b'{"kind":"Secret"}'


@pytest.mark.parametrize(
    ("place", "value", "says"),
    [
        pytest.param(PLACE + "2", SEALED, "moved", id="under another name"),
        pytest.param(PLACE, SEALED.replace(b"admin", b"other"), "changed", id="another writer"),
        pytest.param(PLACE, SEALED[:-20], "changed", id="truncated"),
        pytest.param(PLACE, SEALED.replace(b'"old"', b'"lost"'), "'lost'", id="a missing key"),
        pytest.param(PLACE, b'{"format":2}\n{}', "newer Wherry", id="a newer format"),
        pytest.param(PLACE, b"k8s\0", "not written by Wherry", id="not ours"),
    ],
)
def test_what_cannot_be_opened_says_why(place, value, says):
    with pytest.raises(Failure, match=says):
        Envelopes(KEYS).open(place, value)


@pytest.mark.parametrize("text", ["", "one", "one:not base64", "one:c2hvcnQ="])
def test_a_bad_file_of_keys_is_named(tmp_path, text):
    (tmp_path / "keys").write_text(text)
    with pytest.raises(Failure, match="ID:KEY"):
        Envelopes.from_file(tmp_path / "keys")
