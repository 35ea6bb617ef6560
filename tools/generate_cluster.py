"""Write docker-compose.yml from the cluster's definition, and the image's requirements.txt.

With --check, write nothing, and fail if either is out of date.
"""

import sys
import tomllib
from importlib import metadata
from pathlib import Path

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wherry.cluster import keys_job, layout
from wherry.cluster.definition import components
from wherry.cluster.home import COMPOSE_FOLDER
from wherry.cluster.image import PIP_SETTINGS
from wherry.cluster.way_out import PROXIES

ROOT = Path(__file__).parents[1]
IMAGE_PLATFORM = {"sys_platform": "linux", "python_version": "3.13", "extra": ""}
COMPOSE_HEADER = """\
# A Wherry cluster of three nodes, as `wherry up` makes it. Generated: run `make generate`.
#
#   docker compose up -d
#   export KUBECONFIG=$PWD/.wherry/wherry/kubeconfig
#   docker compose down --volumes
#
# The file .env has the cluster's name, ports and subnet. Compose 1.29 and later can read both.
"""
COMMENTS = {
    "keys": "Runs once: makes the keys, and gives each component its own and you a kubeconfig.",
    "etcd": "The store. Only the API server shares its network, and has a certificate for it.",
    "apiserver": "Everything else speaks to this, and never to each other.",
    "controllers": "The loops that make what exists match what was asked for.",
    "scheduler": "Chooses a node for each pod.",
    "cloud": "Fences dead nodes, makes load balancers, lends images and publishes the Ingress.",
    "node-1": "A node has its own Docker daemon and kubelet: kill it, and its pods really die.",
}
NAME = "${COMPOSE_PROJECT_NAME}"
PORTS = "${WHERRY_API_PORT}", "${WHERRY_HTTP_PORT}", "${WHERRY_HTTPS_PORT}"
SETTINGS = keys_job.compose_settings(NAME, "${WHERRY_NETWORK}", *PORTS)
LABELS = {layout.CLUSTER_LABEL: NAME}
SHARED = {
    "image": SETTINGS.image,
    "restart": "unless-stopped",
    "stop_grace_period": f"{layout.STOP_SECONDS}s",
    "logging": {"driver": "json-file", "options": layout.LOG_LIMITS},
}


def main():
    files = {"docker-compose.yml": compose_file(), "wherry/cluster/requirements.txt": pins()}
    for name, text in files.items():
        if "--check" not in sys.argv:
            (ROOT / name).write_text(text)
        elif (ROOT / name).read_text() != text:
            sys.exit(f"{name} is out of date. Run 'make generate'.")


def compose_file():
    containers = {each: layout.container(SETTINGS, each) for each in components(SETTINGS)}
    services = {"keys": keys_service(containers)}
    services |= {name: service(name, each) for name, each in containers.items()}
    parts = [COMPOSE_HEADER, "x-component: &component\n" + block(SHARED, 1), "services:"]
    for name, body in services.items():
        comment = f"  # {COMMENTS[name]}\n" if name in COMMENTS else ""
        shared = "" if name == "keys" else "    <<: *component\n"
        parts.append(f"{comment}  {name}:\n{shared}{block(body, 2)}")
    networks = {name: network(each) for name, each in layout.networks(SETTINGS).items()}
    parts.append(block({"networks": networks}, 0))
    first, *others = (name for each in containers.values() for name in each.volumes)
    volumes = f"  {first}: &volume\n" + block({"labels": LABELS}, 2)
    parts.append("volumes:\n" + volumes + "".join(f"  {name}: *volume\n" for name in others))
    return "\n".join(parts)


def keys_service(containers):
    arguments = ["PIP_" + each.upper().replace("-", "_") for each in PIP_SETTINGS]
    volumes = [
        f"./{COMPOSE_FOLDER}:{keys_job.HOMES}",
        f"./docker-compose.yml:{keys_job.OWNED_FILE}:ro",
        *(f"{layout.credentials_volume(each)}:{keys_job.VOLUMES}/{each}" for each in containers),
    ]
    job = ["python", "-m", keys_job.__name__, NAME, SETTINGS.network, *PORTS]
    return {
        "image": SETTINGS.image,
        "build": {"context": ".", "network": "host", "args": arguments},
        "container_name": f"{NAME}-keys-1",
        "command": " ".join(job),
        "environment": Inline([*PROXIES, *map(str.upper, PROXIES)]),
        "labels": {**LABELS, layout.COMPONENT_LABEL: "keys"},
        "network_mode": "none",
        "volumes": volumes,
    }


def service(component, container):
    after = {"keys": {"condition": "service_completed_successfully"}}
    # Compose stops services in reverse, so the API server outlasts its clients, and nodes `cloud`.
    needs = {"etcd": [], "apiserver": ["etcd"], "cloud": list(SETTINGS.nodes)}
    after |= {
        each: {"condition": "service_started"} for each in needs.get(component, ["apiserver"])
    }
    mounts = {**container.volumes, **container.binds}
    fields = {
        "container_name": container.name,
        "hostname": container.hostname,
        "command": command_lines(container.command),
        "depends_on": after,
        "labels": {**LABELS, layout.COMPONENT_LABEL: component},
        "networks": {n: {"ipv4_address": at} if at else {} for n, at in container.networks.items()},
        "extra_hosts": [f"{name}:{at}" for name, at in container.hosts.items()],
        "ports": [f"127.0.0.1:{on_host}:{port}" for port, on_host in container.ports.items()],
        "volumes": [f"{source}:{at}" for source, at in mounts.items()],
        "tmpfs": [f"{path}:{options}" for path, options in container.tmpfs.items()],
        "dns": list(container.dns),
        "sysctls": dict(container.sysctls),
        "cap_add": Inline(container.cap_add),
        "cap_drop": Inline(container.cap_drop),
        "security_opt": Inline(container.security_opt),
        "cpu_shares": container.cpu_shares,
        "privileged": container.privileged,
        "init": container.init,
    }
    return {name: value for name, value in fields.items() if value}


def network(wanted):
    pool = {
        "subnet": wanted.subnet,
        "ip_range": wanted.dynamic_range,
        "gateway": f"{wanted.prefix}.1",
    }
    closed = {"internal": True, "driver_opts": dict(wanted.options)} if wanted.internal else {}
    return {**closed, "labels": LABELS, "ipam": {"config": [pool]}}


def command_lines(words):
    """The program on one line, then a flag on each. No word here holds a space."""
    return " ".join(words).replace(" --", "\n--")


class Inline(list):
    """Written on one line."""


class Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data):
        return True

    def increase_indent(self, flow=False, indentless=False):
        return super().increase_indent(flow, False)

    def represent_str(self, text):
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)

    def represent_inline(self, items):
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=True)


Dumper.add_representer(str, Dumper.represent_str)
Dumper.add_representer(Inline, Dumper.represent_inline)


def block(value, depth):
    text = yaml.dump(value, Dumper=Dumper, sort_keys=False, width=200)
    return "".join("  " * depth + line for line in text.splitlines(keepends=True))


def pins():
    """All that the package needs at run time, at the versions in constraints.txt."""
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pinned = {canonicalize_name(line.partition("==")[0]): line for line in lines if "==" in line}
    waiting = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    needed = set()
    while waiting:
        requirement = Requirement(waiting.pop())
        name = canonicalize_name(requirement.name)
        if name in needed or (
            requirement.marker and not requirement.marker.evaluate(IMAGE_PLATFORM)
        ):
            continue
        if name not in pinned:
            sys.exit(f"constraints.txt does not pin {name}")
        needed.add(name)
        waiting += metadata.requires(name) or []
    header = "# What the image installs. Generated from constraints.txt: run `make generate`.\n"
    return header + "".join(f"{pinned[name]}\n" for name in sorted(needed))


if __name__ == "__main__":
    main()
