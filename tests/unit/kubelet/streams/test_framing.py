"""SPDY's frames, Docker's, and the small messages of a session."""

import random
import struct
import zlib

import pytest

from wherry.kubelet.linux.streams import OutputDecoder
from wherry.kubelet.streams import spdy
from wherry.kubelet.streams.sessions import parse_size


def opening(deflater, stream, block):
    compressed = deflater.compress(block) + deflater.flush(zlib.Z_SYNC_FLUSH)
    return spdy.control_frame(spdy.SYN_STREAM, struct.pack("!IIH", stream, 0, 0) + compressed)


def header_block(*texts):
    return (len(texts) // 2).to_bytes(4) + b"".join(len(each).to_bytes(4) + each for each in texts)


def new_deflater():
    return zlib.compressobj(zdict=spdy.DICTIONARY)


def fed_in_pieces(decoder, data, seed):
    cuts = sorted(random.Random(seed).sample(range(len(data)), min(seed * 7, len(data))))
    pieces = (data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))
    return [frame for piece in pieces for frame in decoder.feed(piece)]


def test_the_dictionary_is_the_one_that_clients_name_by_its_checksum():
    assert (len(spdy.DICTIONARY), zlib.adler32(spdy.DICTIONARY)) == (1423, 0xE3C6A7C2)


@pytest.mark.parametrize("seed", [0, 1, 3, 10, 100])
def test_frames_may_be_cut_anywhere(seed):
    deflater = new_deflater()
    sent = [
        opening(deflater, 1, header_block(b"streamType", b"error")),
        opening(deflater, 3, header_block(b"streamtype", b"data", b"port", b"80")),
        spdy.data_frame(3, b"hello"),
        spdy.control_frame(9, bytes(8)),  # A window update, which means nothing to us.
        spdy.control_frame(spdy.PING, (5).to_bytes(4)),
        spdy.data_frame(3, b"", last=True),
        spdy.control_frame(spdy.RST_STREAM, struct.pack("!II", 1, 5)),
    ]
    assert fed_in_pieces(spdy.Codec(), b"".join(sent), seed) == [
        spdy.Opened(1, {"streamtype": "error"}),
        spdy.Opened(3, {"streamtype": "data", "port": "80"}),
        spdy.Data(3, b"hello"),
        spdy.Ping(5),
        spdy.Data(3, b"", last=True),
        spdy.Reset(1),
    ]
    output = b"\1\0\0\0\0\0\0\3out\2\0\0\0\0\0\0\1!"
    assert fed_in_pieces(OutputDecoder(tty=False), output, seed) == [(1, b"out"), (2, b"!")]


@pytest.mark.parametrize(
    "frame",
    [
        pytest.param(b"\x80\x02\0\1\0\0\0\0", id="another version"),
        pytest.param(spdy.control_frame(spdy.PING, b""), id="too short"),
        pytest.param(spdy.control_frame(spdy.SYN_STREAM, bytes(20)), id="not compressed"),
        pytest.param(opening(new_deflater(), 1, b"\xff" * 4), id="more headers than bytes"),
        pytest.param(opening(new_deflater(), 1, bytes(1 << 20)), id="inflates beyond the limit"),
    ],
)
def test_a_damaged_frame_ends_the_connection(frame):
    with pytest.raises(spdy.Malformed):
        list(spdy.Codec().feed(frame))


@pytest.mark.parametrize(
    ("data", "size"),
    [
        (b'{"Width":1,"Height":2}\n{"width":80,"height":24}\n', (80, 24)),
        (b'{"Width":0,"Height":24}', None),
        (b'{"Width":"80"}', None),
        (b"\xff", None),
    ],
)
def test_a_terminals_size(data, size):
    assert parse_size(data) == size
