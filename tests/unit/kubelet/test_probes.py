import asyncio
from itertools import accumulate, islice

import grpc
import pytest
from aiohttp import web
from support.kubelet import container

from wherry.kubelet.environment import ConfigError
from wherry.kubelet.linux.checks import grpc_health, http_get, tcp_connect
from wherry.kubelet.probes import Streak, check_for, pauses
from wherry.kubelet.runtime import Exec, GrpcHealth, HttpGet, TcpConnect


def test_only_a_streak_as_long_as_its_threshold_decides():
    probe, streak, verdicts = {"successThreshold": 2, "failureThreshold": 3}, Streak(), ""
    for result in "--+---++":
        streak = streak.after(result == "+")
        verdicts += result if streak.is_decisive(probe) else "."
    assert verdicts == ".....-.+"


@pytest.mark.parametrize("eager", [True, False])
@pytest.mark.parametrize(("delay", "expected"), [(0, [10, 20]), (4, [4, 14])])
def test_early_tries_bring_no_failure_forward(eager, delay, expected):
    tries = list(islice(pauses({"initialDelaySeconds": delay}, 0, eager), 20))
    moments = accumulate(pause for pause, _ in tries)
    counted = [moment for moment, (_, counts) in zip(moments, tries, strict=True) if counts]
    assert counted[:2] == pytest.approx(expected)


def test_names_in_a_handler_are_resolved():
    main = container(
        ports=[{"name": "web", "containerPort": 80}], env=[{"name": "A", "value": "1"}]
    )
    assert check_for({"httpGet": {"port": "web", "path": "ok"}}, main, "r", "ip") == HttpGet(
        "http://ip:80/ok", []
    )
    assert check_for({"exec": {"command": ["$(A)"]}}, main, "r", "ip") == Exec("r", ["1"])
    with pytest.raises(ConfigError, match="port db not found"):
        check_for({"tcpSocket": {"port": "db"}}, main, "r", "ip")


async def test_http_and_tcp_probes():
    async def answer(request):
        if (what := request.match_info["what"]) == "slow":
            await asyncio.Event().wait()
        if what == "moved":
            raise web.HTTPFound("/500")
        return web.Response(status=int(request.headers.get("x-code", what)))

    app = web.Application()
    app.router.add_get("/{what}", answer)
    runner = web.AppRunner(app, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    port = runner.addresses[0][1]

    def get(path, headers=(), seconds=30):
        return http_get(HttpGet(f"http://127.0.0.1:{port}/{path}", headers), seconds)

    try:
        assert await get("204") is None
        assert await get("500", [("X-Code", "200")]) is None
        assert await get("moved") == "HTTP probe failed with statuscode: 500"
        assert "deadline exceeded" in await get("slow", seconds=0.05)
        assert await tcp_connect(TcpConnect("127.0.0.1", port), 30) is None
    finally:
        await runner.cleanup()
    assert "connection refused" in await get("204")
    assert "connection refused" in await tcp_connect(TcpConnect("127.0.0.1", port), 30)


async def test_the_grpc_probe_asks_the_health_service():
    async def check(request, _):
        return b"\x08\x01" if request == b"\x0a\x02up" else b"\x08\x02"

    methods = {"Check": grpc.unary_unary_rpc_method_handler(check)}
    server = grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler("grpc.health.v1.Health", methods)]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    try:
        assert await grpc_health(GrpcHealth("127.0.0.1", port, "up"), 30) is None
        assert "NOT_SERVING" in await grpc_health(GrpcHealth("127.0.0.1", port), 30)
    finally:
        await server.stop(None)
