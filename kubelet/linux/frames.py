"""Docker's log stream as plain bytes. Pure, and nothing is decoded as text.

Without a terminal the stream is frames: a byte for stdout or stderr, three of padding, four of
length, then the payload. With one it is raw.
"""

HEADER_BYTES = 8


class LogDecoder:
    def __init__(self, tty: bool, timestamps: bool) -> None:
        self._tty, self._timestamps = tty, timestamps
        self._buffer = bytearray()
        self._in_line: set[int] = set()  # The streams whose last frame did not end its line.

    def feed(self, piece: bytes) -> bytes:
        """What this piece completes. A frame may span any number of pieces."""
        if self._tty:
            return piece
        buffer, output = self._buffer, []
        buffer += piece
        while len(buffer) >= (end := HEADER_BYTES + int.from_bytes(buffer[4:HEADER_BYTES])):
            output.append(self._payload(buffer[0], bytes(buffer[HEADER_BYTES:end])))
            del buffer[:end]
        return b"".join(output)

    def _payload(self, stream: int, payload: bytes) -> bytes:
        if self._timestamps and stream in self._in_line:
            payload = payload.partition(b" ")[2]  # Docker stamps each 16 KiB of a long line.
        if payload.endswith(b"\n"):
            self._in_line.discard(stream)
        else:
            self._in_line.add(stream)
        return payload
