"""As much of HTTP/2's wire format (RFC 9113) as a gRPC client needs. It does no I/O.

Each call is a stream: our headers and message, then the server's headers, messages and trailers.
Neither side keeps a table of earlier headers. So the same headers are always the same bytes, and
each distinct block is encoded or decoded only once.
"""

import struct
from collections.abc import Iterator, Mapping
from functools import lru_cache
from urllib.parse import unquote

import hpack

DATA, HEADERS, RESET, SETTINGS, PING, GO_AWAY, WINDOW_UPDATE, CONTINUATION = 0, 1, 3, 4, 6, 7, 8, 9
END_STREAM, END_HEADERS, PADDED, PRIORITY = 0x01, 0x04, 0x08, 0x20
ACK = 0x01  # Of SETTINGS and PING.
HEADER_TABLE_SIZE, ENABLE_PUSH, MOST_STREAMS, INITIAL_WINDOW = 1, 2, 3, 4  # Settings.
REFUSED, CANCEL = 7, 8  # Reasons for RESET.

FIRST_WINDOW_BYTES = 65_535  # What either side may send before it hears otherwise.
WINDOW_BYTES = 16 << 20  # What we let the server send ahead.
MOST_FRAME_BYTES = 16_384  # That every peer takes.
LAST_STREAM = 2**31 - 1

_FRAME_HEAD = struct.Struct(">IBI")  # Three bytes of length with one of type, flags, stream.
_MESSAGE_HEAD = struct.Struct(">?I")  # Whether it is compressed, and its length.
_SETTING = struct.Struct(">HI")

Frame = tuple[int, int, int, bytes]  # Type, flags, stream, payload.


class Garbled(Exception):
    """The other side does not speak HTTP/2, or not gRPC."""


def frame(type_: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return _FRAME_HEAD.pack(len(payload) << 8 | type_, flags, stream) + payload


def greeting() -> bytes:
    wishes = {HEADER_TABLE_SIZE: 0, ENABLE_PUSH: 0, INITIAL_WINDOW: WINDOW_BYTES}
    return (
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
        + frame(SETTINGS, 0, 0, b"".join(_SETTING.pack(*each) for each in wishes.items()))
        + window_update(0, WINDOW_BYTES - FIRST_WINDOW_BYTES)
    )


def window_update(stream: int, more_bytes: int) -> bytes:
    """Stream 0 is the connection as a whole."""
    return frame(WINDOW_UPDATE, 0, stream, more_bytes.to_bytes(4))


def take_frames(received: bytearray) -> list[Frame]:
    """Removes the whole frames from the front."""
    frames, at = [], 0
    while (start := at + _FRAME_HEAD.size) <= len(received):
        length_and_type, flags, stream = _FRAME_HEAD.unpack_from(received, at)
        if (length := length_and_type >> 8) > MOST_FRAME_BYTES:
            raise Garbled("what answers does not speak HTTP/2")
        if start + length > len(received):
            break
        at = start + length
        payload = bytes(received[start:at])
        frames.append((length_and_type & 0xFF, flags, stream & LAST_STREAM, payload))
    del received[:at]
    return frames


def content(flags: int, payload: bytes) -> bytes:
    """Of DATA or HEADERS, without the padding and priority that a proxy may add."""
    if flags & PADDED:
        payload = payload[1 : len(payload) - int.from_bytes(payload[:1])]
    return payload[5:] if flags & PRIORITY else payload


def number(payload: bytes) -> int:
    """What RESET, GO_AWAY and WINDOW_UPDATE begin with."""
    return int.from_bytes(payload[:4]) & LAST_STREAM


def settings(payload: bytes) -> dict[int, int]:
    if len(payload) % _SETTING.size:
        raise Garbled("its settings are cut short")
    return dict(_SETTING.iter_unpack(payload))


def request_headers(authority: str, method: str, metadata: Mapping[str, str]) -> bytes:
    place = {":method": "POST", ":scheme": "https", ":path": method, ":authority": authority}
    headers = place | {"content-type": "application/grpc", "te": "trailers", **metadata}
    unindexed = [hpack.NeverIndexedHeaderTuple(*each) for each in headers.items()]
    return hpack.Encoder().encode(unindexed, huffman=False)


@lru_cache(maxsize=64)
def trouble_in(trailers: bytes) -> str:
    """Why a call failed, from its last block of headers. Empty if it did not."""
    try:
        fields = hpack.Decoder().decode(trailers, raw=True)
    except hpack.HPACKError as error:
        raise Garbled(f"its headers cannot be read: {error}") from error
    found = {bytes(name): bytes(value).decode(errors="replace") for name, value in fields}
    if (status := found.get(b"grpc-status")) is None:
        return f"the answer has no gRPC status (HTTP {found.get(b':status', 'trailers')})"
    return "" if status == "0" else unquote(found.get(b"grpc-message", "")) or f"status {status}"


def message(body: bytes) -> bytes:
    return _MESSAGE_HEAD.pack(False, len(body)) + body


def take_messages(received: bytearray) -> Iterator[bytes]:
    """Removes the whole messages from the front. None is compressed, since we offer no method."""
    while len(received) >= _MESSAGE_HEAD.size:
        end = _MESSAGE_HEAD.size + _MESSAGE_HEAD.unpack_from(received)[1]
        if end > len(received):
            return
        body = bytes(received[_MESSAGE_HEAD.size : end])
        del received[:end]
        yield body
