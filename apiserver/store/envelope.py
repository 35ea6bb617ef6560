"""A stored value: one line of JSON that says who wrote it and how, then the object.

    {"format":1,"user":"admin","manager":"kubectl","time":1767225600.25}
    {"kind":"Pod","apiVersion":"v1","metadata":{...

With a `key` in the first line the rest is a nonce and AES-GCM ciphertext, bound to that line and
to its place in etcd, so that one Secret's value cannot be moved under another's name.
"""

import base64
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from wherry.failure import Failure

FORMAT = 1
NONCE_BYTES = 12


class Stamp(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    format: int
    user: str = ""
    manager: str = ""  # The program, where the user is the account.
    time: float = 0
    key: str = ""
    loop: str = ""  # Within the program.


_decode_stamp = msgspec.json.Decoder(Stamp).decode


class Envelopes:
    """The first key encrypts. The others only open what they once encrypted."""

    def __init__(self, keys: Mapping[str, bytes]) -> None:
        self._ciphers = {name: AESGCM(key) for name, key in keys.items()}
        self._current = next(iter(keys))

    @classmethod
    def from_file(cls, path: Path) -> Self:
        try:
            lines = [line.split(":") for line in path.read_text("utf-8-sig").split()]
            return cls({name: base64.b64decode(key, validate=True) for name, key in lines})
        except (OSError, ValueError, StopIteration) as error:
            raise Failure(
                f"cannot read the encryption keys in {path}: {error!r}. "
                "Each line must be ID:KEY, with 32 bytes in base64."
            ) from error

    def seal(self, place: str, stamp: Stamp, content: bytes, encrypt: bool = False) -> bytes:
        if not encrypt:
            return b"%b\n%b" % (msgspec.json.encode(stamp), content)
        head = msgspec.json.encode(msgspec.structs.replace(stamp, key=self._current))
        nonce = os.urandom(NONCE_BYTES)
        hidden = self._ciphers[self._current].encrypt(nonce, content, head + place.encode())
        return b"%b\n%b%b" % (head, nonce, hidden)

    def open(self, place: str, value: bytes) -> tuple[Stamp, bytes]:
        """Raises Failure: to go on without an object would tell its controller that it is gone."""
        head, _, content = value.partition(b"\n")
        try:
            stamp = _decode_stamp(head)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise Failure(f"{place} in etcd is damaged, or was not written by Wherry") from error
        if stamp.format > FORMAT:
            raise Failure(f"{place} has format {stamp.format}, from a newer Wherry. Upgrade.")
        if not stamp.key:
            return stamp, content
        if stamp.key not in self._ciphers:
            raise Failure(f"{place} needs the key {stamp.key!r}. Put it back in encryption-keys.")
        try:
            nonce, hidden = content[:NONCE_BYTES], content[NONCE_BYTES:]
            return stamp, self._ciphers[stamp.key].decrypt(nonce, hidden, head + place.encode())
        except (InvalidTag, ValueError) as error:
            raise Failure(f"{place} was changed, moved or encrypted with another key") from error
