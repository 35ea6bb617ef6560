"""The proxy in each pod. The kernel hands it connections that were meant for another address.

It passes on any TCP and logs each connection. If the answer begins as HTTP does, it adds a `Via`
header. This is where a real mesh would encrypt, retry and count.
"""

import asyncio
import signal
import socket
import struct
import sys
from asyncio import StreamReader, StreamWriter
from contextlib import closing
from functools import partial

OUTBOUND_PORT, INBOUND_PORT = 15001, 15006
SO_ORIGINAL_DST = 80  # From linux/netfilter_ipv4.h.


async def relay(direction: str, from_client: StreamReader, to_client: StreamWriter) -> None:
    with closing(to_client):
        host, port = original_destination(to_client)
        if port in (OUTBOUND_PORT, INBOUND_PORT):
            return  # Meant for us, as our probe is. To pass it on would be to call ourselves.
        print(f"{direction} {to_client.get_extra_info('peername')[0]} -> {host}:{port}")
        via = f"Via: 1.1 {socket.gethostname()} ({direction})\r\n".encode()
        try:
            from_server, to_server = await asyncio.open_connection(host, port)
            with closing(to_server):
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(copy(from_client, to_server))
                    tasks.create_task(copy(from_server, to_client, via))
        except* OSError as errors:
            print(f"{direction} {host}:{port}: {errors.exceptions[0]}")


def original_destination(connection: StreamWriter) -> tuple[str, int]:
    """Where it was going before the redirect. The kernel answers with a `sockaddr_in`."""
    answer = connection.get_extra_info("socket").getsockopt(socket.SOL_IP, SO_ORIGINAL_DST, 16)
    port, address = struct.unpack("!2xH4s8x", answer)
    return socket.inet_ntoa(address), port


async def copy(reader: StreamReader, writer: StreamWriter, header: bytes = b"") -> None:
    data = await reader.read(65536)
    if data.startswith(b"HTTP/1."):
        data = data.replace(b"\r\n", b"\r\n" + header, 1)
    while data:
        writer.write(data)
        await writer.drain()
        data = await reader.read(65536)
    writer.write_eof()  # The other direction may have more to say.


async def main() -> None:
    await asyncio.start_server(partial(relay, "outbound"), "127.0.0.1", OUTBOUND_PORT)
    inbound = await asyncio.start_server(partial(relay, "inbound"), "0.0.0.0", INBOUND_PORT)
    await inbound.serve_forever()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # A container's first process must ask.
    asyncio.run(main())
