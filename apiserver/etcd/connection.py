"""One HTTP/2 connection, and the gRPC calls that share it.

Every call ends, with an answer or with its trouble. All that is asked in one turn of the event
loop leaves in one write, so the busier we are, the less each call costs both sides.
"""

import asyncio
from collections import deque
from dataclasses import dataclass, field

from . import frames
from .frames import ACK, END_HEADERS, END_STREAM, FIRST_WINDOW_BYTES, MOST_FRAME_BYTES, frame

# etcd hangs up on pings that are under 5 s apart, or that come while no call is open.
TICK_SECONDS, QUIET_TICKS_TO_PING, QUIET_TICKS_TO_GIVE_UP = 5, 2, 3
# To size its buffers, etcd pings after the first request that follows each of our answers.
PONG_SECONDS = 0.1


@dataclass(slots=True, eq=False)
class Call:
    headers: bytes
    request: bytes
    is_unary: bool  # Else our side stays open, and each message that comes is news.
    news: asyncio.Event = field(default_factory=asyncio.Event)
    received: bytearray = field(default_factory=bytearray)
    trouble: str | None = None  # None while it lasts, and empty once it has ended well.
    stream: int = 0
    sent: int = 0  # Bytes of the request,
    window: int = 0  # and how many more may go.

    @property
    def unsent(self) -> int:
        return len(self.request) - self.sent


class Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self.is_open = True
        self.takes_calls = True
        self._loop = asyncio.get_running_loop()
        self._incoming, self._outgoing = bytearray(), list[bytes]()
        self._queued: deque[Call] = deque()  # The server allows no more streams for now.
        self._calls: dict[int, Call] = {}
        self._sending: dict[int, Call] = {}  # Those that wait for a window.
        self._next_stream, self._most_streams = 1, frames.LAST_STREAM
        self._window = self._stream_window = FIRST_WINDOW_BYTES
        self._taken: dict[int, int] = {}  # By stream: bytes for which no room is given back yet.
        self._trailers: bytes | None = None  # While they come in several frames.
        self._quiet_ticks = 0

    def begin(self, call: Call) -> None:
        self._queued.append(call)
        self._send_what_may_go()
        # Numbers are never used twice. At 1,000 calls a second they last for twelve days.
        if self._next_stream + 2 * len(self._queued) > frames.LAST_STREAM:
            self.takes_calls = False

    def end(self, call: Call, trouble: str, tell_server: bool = True) -> None:
        if call.trouble is not None:
            return
        call.trouble = trouble
        call.news.set()
        if not call.stream:
            self._queued.remove(call)
        elif tell_server:
            self._write(frame(frames.RESET, 0, call.stream, frames.CANCEL.to_bytes(4)))
        self._forget(call.stream)
        if self._queued:
            self._send_what_may_go()
        elif not (self.takes_calls or self._calls):
            self.close("it has no more use")

    def close(self, why: str) -> None:
        if self.is_open:
            self.is_open = self.takes_calls = False
            self._ticker.cancel()
            self._transport.abort()
            for call in (*self._queued, *self._calls.values()):
                self.end(call, why)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._transport = transport
        self._ticker = self._loop.call_later(TICK_SECONDS, self._tick)
        self._write(frames.greeting())

    def connection_lost(self, exc: Exception | None) -> None:
        self.close(f"the connection was lost: {exc}" if exc else "it closed the connection")

    def data_received(self, data: bytes) -> None:
        self._quiet_ticks = 0
        self._incoming += data
        try:
            for each in frames.take_frames(self._incoming):
                self._receive(*each)
        except frames.Garbled as error:
            self.close(str(error))

    def _receive(self, type_: int, flags: int, stream: int, payload: bytes) -> None:
        call = self._calls.get(stream)
        match type_:
            case frames.DATA:
                self._make_room(0, len(payload))
                if call:
                    self._receive_data(call, flags, payload)
            case frames.HEADERS | frames.CONTINUATION:
                self._receive_headers(call, type_, flags, payload)
            case frames.WINDOW_UPDATE:
                if call:
                    call.window += frames.number(payload)
                elif not stream:
                    self._window += frames.number(payload)
                self._send_what_may_go()
            case frames.RESET if call:
                self._receive_reset(call, frames.number(payload))
            case frames.SETTINGS if not flags & ACK:
                self._adopt(frames.settings(payload))
            case frames.PING if not flags & ACK:
                pong = frame(frames.PING, ACK, 0, payload)
                self._loop.call_later(PONG_SECONDS, self._write, pong)
            case frames.GO_AWAY:
                self._wind_down(last_answered=frames.number(payload))

    def _receive_data(self, call: Call, flags: int, payload: bytes) -> None:
        self._make_room(call.stream, len(payload))
        call.received += frames.content(flags, payload)
        if flags & END_STREAM:
            self.end(call, "the answer has no gRPC status")
        elif not call.is_unary:
            call.news.set()

    def _receive_headers(self, call: Call | None, type_: int, flags: int, payload: bytes) -> None:
        """Only the block that ends a call says anything."""
        if type_ == frames.HEADERS:
            self._trailers = frames.content(flags, payload) if flags & END_STREAM else None
        elif self._trailers is not None:
            self._trailers += payload
        if call and self._trailers is not None and flags & END_HEADERS:
            our_side_is_open = bool(call.unsent) or not call.is_unary
            self.end(call, frames.trouble_in(self._trailers), tell_server=our_side_is_open)

    def _receive_reset(self, call: Call, reason: int) -> None:
        """A server that refuses a stream, as one too many, vouches that it has not acted on it."""
        if reason == frames.REFUSED and call.is_unary and self.takes_calls:
            self._forget(call.stream)
            call.stream = call.sent = 0
            self.begin(call)
        else:
            self.end(call, f"it reset the call with HTTP/2 error {reason}", tell_server=False)

    def _forget(self, stream: int) -> None:
        if self._calls.pop(stream, None):
            self._sending.pop(stream, None)
            self._taken.pop(stream, None)

    def _adopt(self, settings: dict[int, int]) -> None:
        self._most_streams = settings.get(frames.MOST_STREAMS, self._most_streams)
        growth = settings.get(frames.INITIAL_WINDOW, self._stream_window) - self._stream_window
        self._stream_window += growth
        for call in self._calls.values():
            call.window += growth
        self._write(frame(frames.SETTINGS, ACK, 0))
        self._send_what_may_go()

    def _wind_down(self, last_answered: int) -> None:
        self.takes_calls = False
        for call in (*self._queued, *self._calls.values()):
            if not 0 < call.stream <= last_answered:
                self.end(call, "it is closing the connection")
        if not self._calls:
            self.close("it has no more use")

    def _make_room(self, stream: int, taken_bytes: int) -> None:
        taken = self._taken[stream] = self._taken.get(stream, 0) + taken_bytes
        if taken > frames.WINDOW_BYTES // 4:
            self._write(frames.window_update(stream, self._taken.pop(stream)))

    def _send_what_may_go(self) -> None:
        while self._queued and len(self._calls) < self._most_streams:
            call = self._queued.popleft()
            call.stream, call.window = self._next_stream, self._stream_window
            self._calls[call.stream] = self._sending[call.stream] = call
            self._next_stream += 2  # The even ones are the server's.
            self._write(frame(frames.HEADERS, END_HEADERS, call.stream, call.headers))
        for call in list(self._sending.values()):
            while (size := min(call.unsent, call.window, self._window, MOST_FRAME_BYTES)) > 0:
                piece, call.sent = call.request[call.sent : call.sent + size], call.sent + size
                call.window, self._window = call.window - size, self._window - size
                is_last = call.is_unary and not call.unsent
                self._write(frame(frames.DATA, END_STREAM * is_last, call.stream, piece))
            if not call.unsent:
                del self._sending[call.stream]

    def _write(self, data: bytes) -> None:
        if not self._outgoing:
            self._loop.call_soon(self._flush)
        self._outgoing.append(data)

    def _flush(self) -> None:
        data, self._outgoing = b"".join(self._outgoing), []
        if not self._transport.is_closing():
            self._transport.write(data)

    def _tick(self) -> None:
        """It counts ticks, not time, so that a pause of our own is not taken for silence."""
        self._ticker = self._loop.call_later(TICK_SECONDS, self._tick)
        self._quiet_ticks = self._quiet_ticks + 1 if self._calls else 0
        if self._quiet_ticks == QUIET_TICKS_TO_PING:
            self._write(frame(frames.PING, 0, 0, bytes(8)))
        elif self._quiet_ticks > QUIET_TICKS_TO_GIVE_UP:
            self.close("it answers no ping")
