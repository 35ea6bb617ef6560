"""`wherry node`: adding, joining and removing nodes, and making them fail."""

from typing import Annotated

import typer

from .lifecycle_flags import Capacity, Labels, Name, Node, Taints, flag, home_of, report

app = typer.Typer(no_args_is_help=True)


@app.command("add")
def add_node(
    node: Annotated[str | None, typer.Argument(help="By default the next free node-N.")] = None,
    name: Name = None,
    labels: Labels = None,
    taints: Taints = None,
    capacity: Capacity = None,
) -> None:
    """Add a real node, and return when it is Ready.

    \b
    Examples:
      wherry node add
      wherry node add gpu --label accelerator=yes --taint gpu:NoSchedule --capacity cpu=2
    """
    from wherry.cluster import nodes
    from wherry.cluster.traits import Traits

    traits = Traits(labels or (), taints or (), capacity or ())
    print(f"node/{nodes.add_node(home_of(name), node, traits, report)} added")


@app.command("remove")
def remove_node(node: Node, name: Name = None) -> None:
    """Stop a node and delete it, with its pods and its data.

    \b
    Example:
      wherry node remove node-3
    """
    from wherry.cluster import invitations, nodes

    if node in (home := home_of(name)).load().joined:
        invitations.expel(home, node)
        report(f"If it still runs, stop it on its machine with 'wherry node leave {node}'.")
    else:
        nodes.remove_node(home, node)
    print(f"node/{node} removed")


@app.command("invite")
def invite_node(
    address: Annotated[str, flag("--address", "The other machine's ADDRESS[:PORT].")],
    node: Annotated[str | None, typer.Argument(help="By default the next free node-N.")] = None,
    name: Name = None,
    ttl: Annotated[str, typer.Option(help="How long the token lasts.")] = "1h",
    labels: Labels = None,
    taints: Taints = None,
    capacity: Capacity = None,
) -> None:
    """Print the command by which another machine adds one node.

    The cluster must have been opened with 'wherry up --listen ADDRESS'.

    \b
    Example:
      wherry node invite attic --address 192.168.1.30 --ttl 10m --label disk=ssd
    """
    from wherry.cluster import invitations
    from wherry.cluster.endpoints import parse_endpoint
    from wherry.cluster.traits import Traits

    from .flags import seconds

    parse_endpoint("--address", address)
    traits = Traits(labels or (), taints or (), capacity or ())
    ticket = invitations.invite(home_of(name), node, traits, seconds("--ttl", ttl))
    report(f"To add {ticket.node}, run this on the other machine within {ttl}:")
    proofs = f"--token {ticket.token} --ca-pin {ticket.pin}"
    print(f"wherry node join {ticket.hub} --address {address} {proofs}")


@app.command("join")
def join_node(
    hub: Annotated[str, typer.Argument(metavar="ADDRESS[:PORT]", help="The cluster's --listen.")],
    token: Annotated[str, flag("--token", "From 'wherry node invite'.")],
    ca_pin: Annotated[str, flag("--ca-pin", "The hash of the cluster's CA, from the same line.")],
    address: Annotated[str, flag("--address", "This machine's ADDRESS[:PORT], to listen on.")],
    privileged: Annotated[bool, flag("--privileged", "For hosts where nodes need it.")] = False,
) -> None:
    """Run a node here for another machine's cluster, and return when it is Ready.

    It opens one UDP port to that machine. Traffic between nodes is not encrypted.

    \b
    Example:
      wherry node join 192.168.1.20 --address 192.168.1.30 --token TOKEN --ca-pin sha256:HASH
    """
    from wherry.cluster import joining
    from wherry.cluster.endpoints import parse_endpoint

    far = parse_endpoint("join", hub)
    near = parse_endpoint("--address", address, default_port=0)
    joined = joining.join(far, token, ca_pin, near, privileged, report)
    report(f"It takes the cluster's traffic, which is not encrypted, at {joined.own} (UDP).")
    print(f"node/{joined.terms.node} joined")


@app.command("leave")
def leave_node(
    node: Annotated[str | None, typer.Argument(help="By default this machine's only one.")] = None,
    force: Annotated[bool, flag("--force", "Even if the cluster does not answer.")] = False,
) -> None:
    """Take a node of this machine out of the cluster that it joined, and delete its data.

    \b
    Example:
      wherry node leave attic
    """
    from wherry.cluster import joining

    print(f"node/{joining.leave(node, force, report)} left")


@app.command("kill")
def kill_node(node: Node, name: Name = None) -> None:
    """Cut a node's power. It stays dead until 'wherry node start'.

    \b
    Example:
      wherry node kill node-2
    """
    from wherry.cluster import nodes

    nodes.kill_node(home_of(name), node)
    print(f"node/{node} killed")


@app.command("start")
def start_node(node: Node, name: Name = None) -> None:
    """Start a dead node, and return when it is Ready.

    \b
    Example:
      wherry node start node-2
    """
    from wherry.cluster import nodes

    nodes.start_node(home_of(name), node, report)
    print(f"node/{node} started")


@app.command("pause")
def pause_node(node: Node, name: Name = None) -> None:
    """Freeze a node with its pods, until 'wherry node heal'.

    \b
    Example:
      wherry node pause node-2
    """
    from wherry.cluster import drills

    drills.pause_node(home_of(name), node)
    print(f"node/{node} paused")


@app.command("partition")
def partition_node(node: Node, name: Name = None) -> None:
    """Cut a node off from the API server and all other nodes. Its pods keep running.

    \b
    Example:
      wherry node partition node-2
    """
    from wherry.cluster import drills

    drills.partition_node(home_of(name), node)
    print(f"node/{node} partitioned")


@app.command("heal")
def heal_node(node: Node, name: Name = None) -> None:
    """End a pause or a partition, and return when the node is Ready.

    \b
    Example:
      wherry node heal node-2
    """
    from wherry.cluster import drills

    drills.heal_node(home_of(name), node, report)
    print(f"node/{node} healed")
