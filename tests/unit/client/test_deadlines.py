"""A call that is cancelled just as its deadline passes must end as cancelled, not as failed.

Otherwise its loop tries again, and a leader that has lost its Lease waits for that loop for ever.
"""

import asyncio
import ssl

import pytest

from wherry.api.errors import Unavailable
from wherry.api.kinds import PODS
from wherry.client.asynchronous import Client
from wherry.client.config import Config
from wherry.cluster.certificates import issue, new_authority
from wherry.controllers.metrics.kubelets import Endpoint, Kubelets

STALL_SECONDS = 40


async def ask_the_api(port, keys):
    authority = (keys / "ca.crt").read_bytes()
    config = Config(f"https://127.0.0.1:{port}", authority=authority, server_name="silent")
    async with Client(config, "test") as client:
        await client.list(PODS)


async def ask_a_kubelet(port, keys):
    async with Kubelets(keys) as kubelets:
        await kubelets.get(Endpoint("127.0.0.1", port, "silent"), "/", dict)


@pytest.fixture
def keys(tmp_path):
    authority = new_authority("test")
    pair = issue(authority, "silent", hosts=["silent"])
    (tmp_path / "ca.crt").write_bytes(authority.certificate)
    (tmp_path / "tls.crt").write_bytes(pair.certificate)
    (tmp_path / "tls.key").write_bytes(pair.key)
    return tmp_path


@pytest.mark.parametrize("ask", [ask_the_api, ask_a_kubelet])
@pytest.mark.parametrize("cancelled", [False, True])
async def test_a_call_to_a_silent_server_in_a_process_that_stalls(ask, cancelled, keys):
    loop = asyncio.get_running_loop()
    clock = loop.time

    async def stay_silent(reader, writer):
        await reader.read(1)
        if cancelled:
            loop.call_later(STALL_SECONDS, asking.cancel)
        loop.time = lambda: clock() + STALL_SECONDS  # Both fall due in one turn of the loop.
        await asyncio.wait([asking])
        writer.transport.abort()

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(keys / "tls.crt", keys / "tls.key")
    async with await asyncio.start_server(stay_silent, "127.0.0.1", ssl=tls) as server:
        asking = asyncio.create_task(ask(server.sockets[0].getsockname()[1], keys))
        await asyncio.wait([asking])
    assert asking.cancelled() if cancelled else isinstance(asking.exception(), Unavailable)
