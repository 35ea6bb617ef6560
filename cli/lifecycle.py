"""The commands that make, change and delete clusters. Only these touch Docker.

`wherry.cluster` is imported inside each command, so that the other commands start quickly.
"""

import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from . import node
from .lifecycle_flags import Capacity, Labels, Name, Taints, cluster_names, flag, home_of, report

if TYPE_CHECKING:
    from wherry.cluster.runner import Runner

app = typer.Typer()
image_app = typer.Typer(no_args_is_help=True)
app.add_typer(node.app, name="node", help="Add or remove a node, or make it fail.")
app.add_typer(image_app, name="image", help="Bring the host's images to the nodes.")


@app.command()
def up(
    name: Annotated[str, typer.Option(help="Several clusters can run at once.")] = "wherry",
    nodes: Annotated[int | None, flag("--nodes", "Real nodes: 3 by default, or 0.")] = None,
    simulated: Annotated[int | None, flag("--simulated", "Nodes that only pretend.")] = None,
    api_port: Annotated[int | None, flag("--api-port", "On 127.0.0.1: 6443 by default.")] = None,
    offline: Annotated[bool | None, flag("--offline", "Give nodes no way out.")] = None,
    fencing: Annotated[
        bool | None, flag("--fencing/--no-fencing", "Replace a dead node's pods at once.")
    ] = None,
    docker: Annotated[
        bool | None, flag("--docker/--no-docker", "Without: local processes, simulated nodes.")
    ] = None,
    privileged: Annotated[
        bool | None, flag("--privileged/--no-privileged", "For hosts where nodes need it.")
    ] = None,
    etcd_image: Annotated[str | None, flag("--etcd-image", "Run etcd from this image.")] = None,
    ha: Annotated[
        bool | None, flag("--ha", "Three etcd members, and two of each other component.")
    ] = None,
    etcd_quota: Annotated[int | None, flag("--etcd-quota", "In MiB: 2048 by default.")] = None,
    etcd_servers: Annotated[
        str | None, flag("--etcd-servers", "URLs, with commas, of an etcd that is Wherry's alone.")
    ] = None,
    etcd_cafile: Annotated[Path | None, flag("--etcd-cafile", "That etcd's authority.")] = None,
    etcd_certfile: Annotated[
        Path | None, flag("--etcd-certfile", "A client's certificate for that etcd.")
    ] = None,
    etcd_keyfile: Annotated[Path | None, flag("--etcd-keyfile", "That certificate's key.")] = None,
    audit_log: Annotated[
        bool | None, flag("--audit-log/--no-audit-log", "Record requests to the API in a file.")
    ] = None,
    ingress: Annotated[
        bool | None, flag("--ingress/--no-ingress", "Serve Ingresses with the built-in class.")
    ] = None,
    http_port: Annotated[
        int | None, flag("--http-port", "The Ingress's: 8080, or the next that is free.")
    ] = None,
    https_port: Annotated[
        int | None, flag("--https-port", "The Ingress's: 8443, or the next that is free.")
    ] = None,
    ports: Annotated[
        list[str] | None, flag("--port", "HOST:NODEPORT[/udp] to publish on 127.0.0.1, or none.")
    ] = None,
    mounts: Annotated[
        list[str] | None, flag("--mount", "HOST:NODE[:ro], a folder to share, or none.")
    ] = None,
    node_timeout: Annotated[
        int | None,
        flag("--node-timeout", "Seconds until a silent node is lost, and again until its pods go."),
    ] = None,
    listen: Annotated[
        str | None, flag("--listen", "ADDRESS[:PORT] at which other machines may join, or none.")
    ] = None,
    labels: Labels = None,
    taints: Taints = None,
    capacity: Capacity = None,
) -> None:
    """Start a cluster, and return when it is usable.

    For a cluster that exists, it keeps the data and changes only what the flags name.
    A label, taint or capacity is for every node, or with @NODE at its end for that one.

    \b
    Examples:
      wherry up
      wherry up --name big --api-port 7443 --nodes 1 --simulated 100
      wherry up --port 5432:30432 --mount .:/mnt/code:ro --label disk=ssd@node-1
      wherry up --ha
      wherry up --no-docker
    """
    began = time.monotonic()
    from wherry.cluster import lifecycle
    from wherry.cluster.choices import Choices
    from wherry.cluster.home import home_for
    from wherry.cluster.outside_etcd import Paths
    from wherry.cluster.traits import Traits

    choices = Choices(
        nodes=nodes,
        simulated=simulated,
        api_port=api_port,
        docker=docker,
        offline=offline,
        fencing=fencing,
        privileged=privileged,
        audit_log=audit_log,
        etcd_image=etcd_image,
        ha=ha,
        etcd_quota_mib=etcd_quota,
        etcd_servers=None if etcd_servers is None else [x.strip() for x in etcd_servers.split(",")],
        etcd_files=Paths(etcd_cafile, etcd_certfile, etcd_keyfile),
        ingress=ingress,
        http_port=http_port,
        https_port=https_port,
        ports=ports or None,
        mounts=mounts or None,
        node_timeout_seconds=node_timeout,
        listen=listen,
        traits=Traits(labels or (), taints or (), capacity or ()),
    )
    welcome(lifecycle.up(home_for(name), choices, report), began)


@app.command()
def stop(name: Name = None) -> None:
    """Stop a cluster and keep its data.

    \b
    Example:
      wherry stop --name big
    """
    from wherry.cluster import lifecycle

    lifecycle.stop(home := home_of(name))
    print(f"Cluster {home.name!r} stopped. 'wherry start' resumes it.")


@app.command()
def start(name: Name = None) -> None:
    """Start a stopped cluster, with every object it had.

    \b
    Example:
      wherry start --name big
    """
    began = time.monotonic()
    from wherry.cluster import lifecycle

    welcome(lifecycle.start(home_of(name), report), began)


@app.command()
def down(
    name: Annotated[
        str, typer.Option(help="Which cluster.", autocompletion=cluster_names)
    ] = "wherry",
) -> None:
    """Delete a cluster and all its data.

    \b
    Example:
      wherry down --name big
    """
    from wherry.cluster import lifecycle
    from wherry.cluster.home import home_for

    if lifecycle.down(home_for(name), report):
        print(f"Cluster {name!r} deleted.")
    else:
        others = ", ".join(cluster_names())
        hint = f" With --name, delete one of: {others}" if others else ""
        print(f"There is no cluster named {name!r}.{hint}")


@app.command()
def status(
    name: Name = None,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FORMAT", help="json or yaml.")
    ] = "",
) -> None:
    """Show how a cluster is, and what to do about any fault.

    It lists each component, the leaders and etcd's health, also when the API is down. It exits
    with 0 if all is well, 3 if the API works but something else does not, and 4 if the API is down.

    \b
    Examples:
      wherry status
      wherry status --name big -o json
    """
    from wherry.cluster.lifecycle import runner_for
    from wherry.cluster.status import status_of

    from .status import EXIT_CODES, format_named
    from .terminal import say

    text_of = format_named(output.removeprefix("="))  # As kubectl reads `-o=json`.
    found = status_of(runner_for(home_of(name)))
    say(text_of(found), end="")
    raise typer.Exit(EXIT_CODES[found["health"]])


@app.command()
def kubeconfig(
    name: Name = None,
    merge: Annotated[
        bool, flag("--merge", "Add the cluster to ~/.kube/config, as its current context.")
    ] = False,
) -> None:
    """Print the path of a cluster's kubeconfig, for kubectl and other tools.

    \b
    Examples:
      export KUBECONFIG=$(wherry kubeconfig)
      wherry kubeconfig --merge
    """
    home = home_of(name)
    if merge:
        from wherry.cluster import kubeconfigs

        print(kubeconfigs.merge(home))
    else:
        print(home.kubeconfig)


@image_app.command("load")
def load_images(
    images: Annotated[list[str], typer.Argument(help="Images that the host's Docker has.")],
    name: Name = None,
    joined: Annotated[
        str | None, flag("--joined", "Instead, to this node that joined from here.")
    ] = None,
) -> None:
    """Copy images from the host to every node, and to those added later.

    \b
    Example:
      docker build -t shop:dev . && wherry image load shop:dev
    """
    from wherry.cluster import node_images, nodes

    if joined is None:
        node_images.load_images(nodes.docker_runner(home_of(name)), images, print)
    else:
        from wherry.cluster import joining

        joining.load_images(joined, images, print)


def welcome(runner: "Runner", began: float) -> None:
    from wherry.cluster.definition import host_api_url
    from wherry.cluster.home import default_kubeconfig

    home, settings = runner.home, runner.settings
    seconds = time.monotonic() - began
    print(f"Cluster {home.name!r} is ready at {host_api_url(settings)}, after {seconds:.1f} s.")
    if not settings.docker:
        print("It has no containers: its nodes are simulated, and its pods run nothing.")
    elif settings.ingress:
        http, https = settings.http_port, settings.https_port
        print(
            f"Ingresses answer at http://NAME.localhost:{http} and https://NAME.localhost:{https}"
        )
    if settings.listen:
        print(f"Other machines may join at {settings.listen}: see 'wherry node invite'")
    if settings.audit_log:
        print(f"Its audit log is {home.audit_log}")
    tools = "kubectl" if default_kubeconfig() == home.kubeconfig else "wherry and kubectl"
    print(f"For {tools}: export KUBECONFIG={shlex.quote(str(home.kubeconfig))}")
