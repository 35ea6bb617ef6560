"""Start the API server: `python -m wherry.apiserver --credentials DIR --etcd URL`."""

import argparse
import asyncio
from contextlib import ExitStack, closing
from functools import partial
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from wherry.client.imports import cheap_imports

with cheap_imports():
    from wherry.client.daemon import run_daemon
    from wherry.failure import Failure

    from . import custom, history, kinds
    from .aggregation import api_service
    from .aggregation.upkeep import keep_api_services
    from .app import make_app
    from .audit import AuditLog
    from .auth import resources as access
    from .auth.gate import Gate
    from .built_in import keep_built_in_objects
    from .call import Server
    from .catalog import Catalog
    from .cel import policies
    from .cel.policies.status import keep_policies_checked
    from .custom.registry import Registry
    from .custom.upkeep import keep_definitions
    from .kinds import autoscaling, infrastructure, network, storage, teams, workloads
    from .kinds.addresses import is_routable_ip
    from .kubelets import Kubelets
    from .listener import listen
    from .settings import Settings
    from .store.store import Store
    from .webhooks import configurations


async def run(settings: Settings) -> None:
    subjects = (
        kinds,
        workloads,
        autoscaling,
        storage,
        network,
        teams,
        infrastructure,
        access,
        policies,
        custom,
        api_service,
        configurations,
        history,
    )
    catalog = Catalog([resource for subject in subjects for resource in subject.RESOURCES])
    with ExitStack() as cleanup:
        try:
            store = Store(settings, catalog)
            gate = Gate(store, settings)
            path = settings.audit_log
            audit = cleanup.enter_context(closing(AuditLog(path))) if path else None
        except OSError as error:
            raise Failure(f"cannot open {error.filename}: {error.strerror}") from error
        server = Server(settings, catalog, store, gate, Kubelets(settings.credentials))
        registry = Registry(server)  # Before the store runs, so that it sees the first load.
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(store.run(), name="store")
            tasks.create_task(keep_built_in_objects(server), name="built-in objects")
            tasks.create_task(keep_definitions(server, registry), name="definitions")
            tasks.create_task(keep_api_services(server), name="APIServices")
            tasks.create_task(keep_policies_checked(server), name="policies")
            await listen(make_app(server, audit), settings, store.cache.close_watchers)


def parse_settings() -> Settings:
    parser = argparse.ArgumentParser("wherry.apiserver", argument_default=argparse.SUPPRESS)
    flag = parser.add_argument
    flag("--credentials", type=Path, required=True, help="the folder with keys and tokens")
    flag("--etcd", type=lambda text: tuple(text.split(",")), help="members' URLs, with commas")
    flag("--outside-etcd", action="store_true", help="refuse it if it holds another's keys")
    flag("--second", action="store_true", help="leave etcd's upkeep to another server, if it can")
    flag("--bind", help="the address to listen on")
    flag("--port", type=int)
    flag("--advertise-address", type=routable_address, help="where nodes and pods reach it")
    flag("--no-ingress", action="store_true", help="leave the built-in IngressClass out")
    flag("--service-range", type=IPv4Network, help="where cluster IPs come from")
    flag("--audit-log", type=Path, help="write a line for each request to this file")
    flag("--toleration-seconds", type=int, help="how long pods stay on a lost node by default")
    flag("--most-in-flight", type=int, help="further requests get 429")
    flag("--history-seconds", type=float, help="how far back a watch may resume")
    return Settings(**vars(parser.parse_args()))


def routable_address(text: str) -> IPv4Address:
    """An endpoint that validation refuses would keep the server from ever becoming ready."""
    for fault in is_routable_ip(text, ""):
        raise argparse.ArgumentTypeError(fault.message)
    return IPv4Address(text)


if __name__ == "__main__":
    run_daemon("apiserver", partial(run, parse_settings()))
