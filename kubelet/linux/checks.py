"""Probes and hooks, carried out: each returns what went wrong, or None. All have real timeouts."""

import asyncio
import os
import signal
from contextlib import aclosing, suppress

import aiohttp
import docker
from yarl import URL

from ..runtime import Check, Exec, GrpcHealth, HttpGet, RuntimeFailure, TcpConnect
from .documents import bare
from .engine import in_thread, stream

MOST_OUTPUT_BYTES = 10 * 1024
MOST_REDIRECTS = 10
KILL_SECONDS = 10
GRPC_STATES = {0: "UNKNOWN", 1: "SERVING", 2: "NOT_SERVING", 3: "SERVICE_UNKNOWN"}


async def run_check(api: docker.APIClient, check: Check, seconds: float) -> str | None:
    match check:
        case Exec():
            return await _exec(api, check, seconds)
        case HttpGet():
            return await http_get(check, seconds)
        case TcpConnect():
            return await tcp_connect(check, seconds)
        case GrpcHealth():
            return await grpc_health(check, seconds)


async def _exec(api: docker.APIClient, check: Exec, seconds: float) -> str | None:
    created = await in_thread(lambda: api.exec_create(bare(check.run), list(check.command)))
    output, finished = b"", False
    try:
        async with aclosing(stream(lambda: api.exec_start(created["Id"], stream=True))) as batches:
            await anext(batches)  # The time that Docker takes to answer is not the container's.
            async with asyncio.timeout(seconds):
                async for batch in batches:
                    output = (output + b"".join(batch))[:MOST_OUTPUT_BYTES]
        finished = True
    except TimeoutError:
        return f'command timed out: "{" ".join(check.command)}" timed out after {seconds:g}s'
    finally:
        if not finished:
            await _kill(api, created["Id"])
    code = (await in_thread(lambda: api.exec_inspect(created["Id"])))["ExitCode"]
    return None if code == 0 else output.decode(errors="replace") or f"exit code {code}"


async def _kill(api: docker.APIClient, exec_id: str) -> None:
    """Docker cannot end an exec, but we share its processes. An exec leads a process group."""
    with suppress(RuntimeFailure, ProcessLookupError, TimeoutError):
        async with asyncio.timeout(KILL_SECONDS):
            while (details := await in_thread(lambda: api.exec_inspect(exec_id)))["Running"]:
                if details["Pid"] > 1:
                    return os.killpg(details["Pid"], signal.SIGKILL)
                await asyncio.sleep(0.1)  # On a busy node the process may not exist yet.
    return None


async def http_get(check: HttpGet, seconds: float) -> str | None:
    """As in Kubernetes, 200 to 399 pass, certificates go unchecked, and we stay on the host."""
    given = {name.lower() for name, _ in check.headers}
    usual = {"user-agent": "kube-probe/1.34", "accept": "*/*", "connection": "close"}
    headers = [*check.headers, *((name, v) for name, v in usual.items() if name not in given)]
    try:
        url = URL(check.url)
        async with (
            asyncio.timeout(seconds),
            aiohttp.ClientSession(skip_auto_headers=["accept-encoding"]) as http,
        ):
            for _ in range(MOST_REDIRECTS):
                async with http.get(
                    url, headers=headers, ssl=False, allow_redirects=False
                ) as reply:
                    if not 200 <= reply.status < 400:
                        return f"HTTP probe failed with statuscode: {reply.status}"
                    onward = reply.headers.get("location") if reply.status >= 300 else None
                    if not onward or url.join(URL(onward)).host != url.host:
                        return None
                    url = url.join(URL(onward))
        why = f"stopped after {MOST_REDIRECTS} redirects"
    except TimeoutError:
        why = "context deadline exceeded"
    except aiohttp.ClientConnectorError as error:
        why = _dial_error(error.host, error.port or 0, error.os_error)
    except (aiohttp.ClientError, ValueError) as error:
        why = str(error)
    return f'Get "{check.url}": {why}'


async def tcp_connect(check: TcpConnect, seconds: float) -> str | None:
    try:
        async with asyncio.timeout(seconds):
            _, writer = await asyncio.open_connection(check.host, check.port)
    except TimeoutError:
        return f"dial tcp {check.host}:{check.port}: i/o timeout"
    except (OSError, ValueError) as error:
        return _dial_error(check.host, check.port, error)
    writer.close()
    return None


async def grpc_health(check: GrpcHealth, seconds: float) -> str | None:
    """The health service's two messages have one field each, like these two of protobuf's own."""
    import grpc
    from google.protobuf.wrappers_pb2 import Int32Value, StringValue

    target = f"{check.host}:{check.port}"
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    async with grpc.aio.insecure_channel(target, options) as channel:
        ask: grpc.aio.UnaryUnaryMultiCallable[StringValue, Int32Value] = channel.unary_unary(
            "/grpc.health.v1.Health/Check", StringValue.SerializeToString, Int32Value.FromString
        )
        try:
            reply = await ask(StringValue(value=check.service), timeout=seconds)
        except grpc.aio.AioRpcError as error:
            return f'health rpc probe of "{target}" failed: {error.code().name}: {error.details()}'
    state = GRPC_STATES.get(reply.value, "UNKNOWN")
    return None if state == "SERVING" else f'service unhealthy (responded with "{state}")'


def _dial_error(host: str, port: int, error: Exception) -> str:
    cause = str(error)
    if isinstance(error, ConnectionError) and error.errno:
        cause = os.strerror(error.errno).lower()
    return f"dial tcp {host}:{port}: connect: {cause}"
