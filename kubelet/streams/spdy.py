"""As much of SPDY/3.1 as Kubernetes uses: named streams of bytes over one connection. Pure.

Only the client opens streams. There is no flow control, since Go's implementation has none either.
"""

import struct
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

CONTROL, VERSION = 1 << 31, 3
SYN_STREAM, SYN_REPLY, RST_STREAM, PING = 1, 2, 3, 6
FIN = 1
HEAD_BYTES = 8
MOST_HEADER_BYTES = 64 << 10

# Both ends prime zlib with these 1,423 bytes, which the protocol's specification lays down.
_WORDS = """options head post put delete trace accept accept-charset accept-encoding accept-language
    accept-ranges age allow authorization cache-control connection content-base content-encoding
    content-language content-length content-location content-md5 content-range content-type date
    etag expect expires from host if-match if-modified-since if-none-match if-range
    if-unmodified-since last-modified location max-forwards pragma proxy-authenticate
    proxy-authorization range referer retry-after server te trailer transfer-encoding upgrade
    user-agent vary via warning www-authenticate method get status 200_OK version HTTP/1.1 url
    public set-cookie keep-alive origin"""
DICTIONARY = b"".join(
    len(word).to_bytes(4) + word.replace("_", " ").encode() for word in _WORDS.split()
) + (
    b"100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505"
    b"203 Non-Authoritative Information204 No Content301 Moved Permanently400 Bad Request"
    b"401 Unauthorized403 Forbidden404 Not Found500 Internal Server Error501 Not Implemented"
    b"503 Service UnavailableJan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec 00:00:00 "
    b"Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMTchunked,text/html,image/png,image/jpg,image/gif,"
    b"application/xml,application/xhtml+xml,text/plain,text/javascript,publicprivatemax-age="
    b"gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0."
)


class Malformed(ConnectionError):
    """Nothing after it can be understood."""


@dataclass(frozen=True)
class Opened:
    stream: int
    headers: Mapping[str, str]


@dataclass(frozen=True)
class Data:
    stream: int
    data: bytes
    last: bool = False


@dataclass(frozen=True)
class Reset:
    stream: int


@dataclass(frozen=True)
class Ping:
    number: int  # Odd if the client began it, even if the server did.


Frame = Opened | Data | Reset | Ping


class Codec:
    """The server's end. All headers of one direction are one zlib stream, so order matters."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._inflater = zlib.decompressobj(zdict=DICTIONARY)
        self._deflater = zlib.compressobj(zdict=DICTIONARY)

    def feed(self, piece: bytes) -> Iterator[Frame]:
        """The frames that this piece completes. A frame may span any number of pieces."""
        buffer = self._buffer
        buffer += piece
        while len(buffer) >= (end := HEAD_BYTES + int.from_bytes(buffer[5:HEAD_BYTES])):
            first, flags, body = int.from_bytes(buffer[:4]), buffer[4], bytes(buffer[8:end])
            del buffer[:end]
            try:
                yield from self._decoded(first, bool(flags & FIN), body)
            except (struct.error, zlib.error) as error:
                raise Malformed(f"a SPDY frame is damaged: {error}") from error

    def accept(self, stream: int) -> bytes:
        no_headers = self._deflater.compress(bytes(4)) + self._deflater.flush(zlib.Z_SYNC_FLUSH)
        return control_frame(SYN_REPLY, stream.to_bytes(4) + no_headers)

    def _decoded(self, first: int, last: bool, body: bytes) -> Iterator[Frame]:
        if not first & CONTROL:
            yield Data(first, body, last)
            return
        if (version := (first ^ CONTROL) >> 16) != VERSION:
            raise Malformed(f"SPDY version {version} is not spoken here")
        kind, (number,) = first & 0xFFFF, struct.unpack_from("!I", body)
        if kind == SYN_STREAM:
            yield Opened(number & ~CONTROL, self._headers(body[10:]))
            if last:
                yield Data(number & ~CONTROL, b"", last=True)
        elif kind == RST_STREAM:
            yield Reset(number & ~CONTROL)
        elif kind == PING:
            yield Ping(number)

    def _headers(self, compressed: bytes) -> dict[str, str]:
        """A count of pairs, then each name and value after its length."""
        block = self._inflater.decompress(compressed, MOST_HEADER_BYTES)
        if self._inflater.unconsumed_tail or self._inflater.eof:
            raise Malformed("a SPDY stream's headers are too long, or end their compression")
        texts, at = [], 4
        for _ in range(2 * struct.unpack_from("!I", block)[0]):
            (length,) = struct.unpack_from("!I", block, at)
            texts.append(block[at + 4 : (at := at + 4 + length)].decode(errors="replace"))
        return dict(zip(map(str.lower, texts[::2]), texts[1::2], strict=True))


def data_frame(stream: int, data: bytes, last: bool = False) -> bytes:
    return struct.pack("!II", stream, FIN * last << 24 | len(data)) + data


def control_frame(kind: int, body: bytes) -> bytes:
    return struct.pack("!II", CONTROL | VERSION << 16 | kind, len(body)) + body
