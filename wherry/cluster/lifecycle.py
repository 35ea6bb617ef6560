"""Starting, stopping and deleting a whole cluster. Each can be interrupted and run again."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from docker.errors import APIError

from wherry.failure import Failure

from . import outside_etcd
from .base_image import has_image
from .choices import Choices, idle_flags, settle
from .containers import DockerRunner
from .credentials import issue_credentials
from .definition import components, front
from .endpoints import parse_endpoint
from .engine import connect, engine_errors
from .formats import NewerData
from .home import Home, all_homes
from .host import check_host, engine_socket, free_network
from .image import ensure_image
from .kubeconfigs import unmerge
from .local import RENEWER, LocalRunner, check_etcd
from .node_images import catch_up
from .ports import check_api_port, check_endpoint, with_free_ports, with_local_ports
from .readiness import wait_until_usable
from .runner import Report, Runner
from .settings import HUB, Settings


def up(home: Home, choices: Choices, report: Report) -> Runner:
    """Make the cluster, or bring the one that exists in line with `choices` and with this code."""
    with home.locked():
        existing = existing_settings(home)
        home.check_whole()
        settings = settle(home.name, choices, existing)
        for note in idle_flags(choices, settings):
            report(note)
        if outside_etcd.keep_files(home, settings, choices.etcd_files) and existing:
            runner_for(home).stop()  # The API servers read them only as they start.
        runner = prepare(home, settings, existing, choices, report)
        return launch(runner, choices.fixed_ports, report)


def start(home: Home, report: Report) -> Runner:
    """As it was, with no new image."""
    with home.locked():
        runner = runner_for(home)
        home.check_whole()
        _check_port(runner, runner.settings)
        return launch(runner, [], report)


def stop(home: Home) -> None:
    with home.locked():
        runner_for(home).stop()


def down(home: Home, report: Report = lambda _: None) -> bool:
    """Whether there was anything to delete. It also clears up after a lost or damaged folder."""
    found = home.exists()
    with home.locked():
        try:
            settings = home.load()
        except NewerData:  # It may have parts that we would not find.
            raise
        except Failure:
            settings = None
        LocalRunner(home, Settings(home.name)).stop()
        if settings is None or settings.docker:
            try:
                runner = DockerRunner(home, Settings(home.name), connect())
            except Failure:
                if settings:
                    raise
            else:
                found = found or runner.has_data() or bool(runner.existing())
                home.mark_deleting()
                runner.destroy()
        home.mark_deleting()
        unmerge(home)
        home.delete()
    if settings and settings.etcd_servers:
        report(
            "Its objects stay in the outside etcd: 'etcdctl del --prefix /wherry/' deletes them."
        )
    return found


def runner_for(home: Home) -> Runner:
    settings = home.load()
    if settings.docker:
        return DockerRunner(home, settings, connect())
    return LocalRunner(home, settings)


def existing_settings(home: Home) -> Settings | None:
    found = home.load() if home.exists() else None
    return None if found and found.docker and not _left_on_docker(home, found) else found


def prepare(
    home: Home, settings: Settings, existing: Settings | None, choices: Choices, report: Report
) -> Runner:
    """Find it ports, networks and an image, and stop what does not fit the new settings."""
    with engine_errors("prepare the cluster"):
        if settings.docker:
            return _prepare_docker(home, settings, existing, choices.fixed_ports, report)
        return _prepare_local(home, settings, existing, report)


def launch(runner: Runner, fixed_ports: Collection[int], report: Report) -> Runner:
    """Start all that is not running, and wait until it is usable."""
    home, settings = runner.home, runner.settings
    home.save(settings)
    issue_credentials(home, settings)
    if settings.audit_log:  # Made here, so that it is the user's and not a container's root's.
        home.audit_log.parent.mkdir(mode=0o700, exist_ok=True)
        home.audit_log.touch(mode=0o600)
    report(f"Starting {', '.join(components(settings))}")
    if isinstance(runner, DockerRunner):
        runner.update_tokens()  # An interrupted `node add` may not have got so far.
        runner = _start_containers(runner, fixed_ports)
        catch_up(runner, list(settings.nodes), report)
    else:
        runner.start([*components(settings), RENEWER])
    wait_until_usable(runner, components(settings), report)
    return runner


def _start_containers(runner: DockerRunner, fixed_ports: Collection[int]) -> DockerRunner:
    """The Ingress's ports may have been taken since we chose them, a moment or a month ago."""
    while True:
        try:
            runner.start(components(runner.settings))
        except Failure:
            moved = _with_free_ports(runner, runner.settings, fixed_ports)
            if moved == runner.settings:
                raise
            runner.remove(["cloud"])
            runner.home.save(moved)
            runner = replace(runner, settings=moved)
        else:
            return runner


def _with_free_ports(before: DockerRunner, settings: Settings, fixed: Collection[int]) -> Settings:
    with engine_errors("look for the cluster's ports"):
        if before.belongs_to_compose():  # Its file decides.
            return settings
        published = before.existing().get("cloud", {}).get("Ports") or ()
    held = {(each["PublicPort"], each["Type"]) for each in published if "PublicPort" in each}
    return with_free_ports(settings, fixed, held)


def _prepare_docker(
    home: Home,
    settings: Settings,
    existing: Settings | None,
    fixed_ports: Collection[int],
    report: Report,
) -> Runner:
    client = connect()
    info = client.info()
    check_host(client, info)
    before = DockerRunner(home, existing or settings, client)
    if existing is None and before.has_data():
        raise Failure(
            f"Docker has a cluster named {home.name!r} whose keys are not in {home.path}: another "
            "user or checkout started it. Choose another --name, or delete it and its data with "
            f"'wherry down --name {home.name}'."
        )
    _check_port(before, settings)
    if before.belongs_to_compose():
        if settings != existing:
            raise Failure(
                f"Compose made the cluster {home.name!r}, so these flags cannot change it. "
                "Run 'docker compose down' first, or choose another --name."
            )
        return before
    settings = _with_free_ports(before, settings, fixed_ports)
    if settings.etcd_image and not has_image(client, settings.etcd_image):
        report(f"Pulling {settings.etcd_image}")
        with engine_errors(f"pull {settings.etcd_image}"):
            client.images.pull(settings.etcd_image)
    image, socket = ensure_image(client, report), engine_socket(info)
    runner = DockerRunner(home, replace(settings, image=image, docker_socket=socket), client)
    if existing is None:
        return _with_networks(runner)
    if outdated := runner.outdated():
        report("Replacing containers, as the code or the flags have changed. The data is kept.")
        runner.stop()
        runner.remove(outdated)
    return runner


def _with_networks(new: DockerRunner) -> DockerRunner:
    """A cluster that starts at the same moment may take the subnet that we found free."""
    avoided = _networks_of_others(new.home)
    while True:
        new.destroy()  # It has no data, but an earlier attempt may have left networks.
        network = free_network(new.client, avoided)
        runner = replace(new, settings=replace(new.settings, network=network))
        try:
            runner.make_networks()
        except APIError as error:
            if "overlap" not in str(error):
                raise
            avoided.append(network)
        else:
            return runner


def _prepare_local(
    home: Home, settings: Settings, existing: Settings | None, report: Report
) -> Runner:
    if not settings.etcd_servers:
        check_etcd(report)
    before = LocalRunner(home, existing or settings)
    _check_port(before, settings)
    if settings != existing:
        before.stop()
    if not any(map(before.started_at, settings.control_plane)):
        settings = with_local_ports(settings)
    return LocalRunner(home, settings)


def _check_port(before: Runner, settings: Settings) -> None:
    is_ours = before.state(front(before.settings)) != "stopped"
    if settings.api_port != before.settings.api_port or not is_ours:
        check_api_port(settings.api_port)
    if settings.listen and (
        settings.listen != before.settings.listen or before.state(HUB) == "stopped"
    ):
        check_endpoint("--listen", parse_endpoint("--listen", settings.listen), ("tcp", "udp"))


def _left_on_docker(home: Home, settings: Settings) -> bool:
    """`docker compose down --volumes` deletes a cluster and leaves its folder."""
    with engine_errors("look for the cluster"):
        return DockerRunner(home, settings, connect()).has_data()


def _networks_of_others(home: Home) -> list[str]:
    networks = []
    for other in all_homes().values():
        with suppress(Failure):
            networks += [other.load().network] if other != home else []
    return list(filter(None, networks))
