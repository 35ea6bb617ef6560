"""Machines of a test's own: containers of Wherry's image, each with a Docker daemon inside.

They share a network that has no route out, and on which the host has no address. So a test may
open ports on them, and restart their daemons. `wherry` runs inside, as a user there would run it.

Copying the runtime image into a daemon is slow, so each one's data stays in a volume that is named
after that image. Everything else in it is removed before and after each use.
"""

import fcntl
import itertools
import secrets
import shlex
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from docker.errors import APIError, NotFound
from docker.models.containers import Container

from wherry.cluster import image
from wherry.cluster.archives import archive
from wherry.cluster.containers import in_parallel

CACHE_LABEL = "wherry.dev/test-machine"  # On a volume: the runtime image that it holds.
COMMAND_SECONDS = 800

# A machine needs what a node needs, so it borrows the node's functions.
BOOT = """
source <(sed '$d' /opt/wherry/wherry/cluster/node.sh)
prepare_mounts
prepare_cgroups
keep_daemon() {
  until [ -e /run/halt ]; do dockerd --log-level=warn || sleep 0.2; done
}
keep_daemon &
trap 'touch /run/halt; kill $(</run/docker.pid); wait; exit' TERM
wait
"""
AWAIT_DAEMON = "until docker version >/dev/null 2>&1; do sleep 0.1; done"
CLEAR = """
docker ps --all --quiet | xargs --no-run-if-empty docker rm --force --volumes
docker volume ls --quiet | xargs --no-run-if-empty docker volume rm
docker network ls --quiet --filter type=custom | xargs --no-run-if-empty docker network rm
"""
# The machine's own files are the two images, so nothing need be sent or compiled again.
STOCK = """
docker images --format '{{.Repository}}:{{.Tag}}' | grep -vxF -e "$1" -e "$2" \
  | xargs --no-run-if-empty docker rmi --force
docker image inspect "$1" >/dev/null 2>&1 \
  || tar -C / --one-file-system --exclude=./opt/wherry --exclude=./sys --exclude=./root/* -c . \
  | docker import --change "ENV PATH=$PATH" - "$1"
if ! docker image inspect "$2" >/dev/null 2>&1; then
  docker create --name code "$1" bash
  docker cp /opt/wherry code:/opt/
  docker commit code "$2"
  docker rm code
fi
"""


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str


@dataclass(frozen=True)
class Machine:
    container: Container
    address: str

    def run(self, *words, check=True):
        limited = ["timeout", str(COMMAND_SECONDS), *map(str, words)]
        status, streams = self.container.exec_run(limited, demux=True, workdir="/root")
        outcome = Outcome(status, *((each or b"").decode(errors="replace") for each in streams))
        assert not (check and status), f"{shlex.join(limited)}: {outcome.out}{outcome.err}"
        return outcome

    def shell(self, script, *arguments, check=True):
        return self.run("bash", "-ec", script, "bash", *arguments, check=check)

    def wherry(self, *words, check=True):
        return self.run("python", "-m", "wherry.cli", *words, check=check)

    def put(self, name, content):
        """A file in the folder where commands run."""
        self.container.put_archive("/root", archive({name: content}, 0o644, time.time()))

    def restart_daemon(self):
        """As `systemctl restart docker` would: it stops its containers first."""
        self.shell('old=$(</run/docker.pid); kill "$old"; tail --pid="$old" -s 0.1 -f /dev/null')
        self.shell(AWAIT_DAEMON)

    def reboot(self):
        """After a power cut."""
        self.container.kill()
        self.container.wait()
        self.container.start()
        self.shell(AWAIT_DAEMON)


@contextmanager
def machines(engine, count):
    """`count` machines with empty Docker daemons, which reach each other and nothing else."""
    code = image.ensure_image(engine, print)
    runtime = image.runtime_name()
    _drop_caches_but(engine, runtime)
    with ExitStack() as stack:
        closed = {"com.docker.network.bridge.inhibit_ipv4": "true"}
        name = f"test-machines-{secrets.token_hex(3)}"
        network = engine.networks.create(name, internal=True, options=closed)
        stack.callback(network.remove)
        made = [stack.enter_context(_machine(engine, code, runtime, name)) for _ in range(count)]
        stack.callback(in_parallel, _clear, made)
        in_parallel(lambda each: each.shell(AWAIT_DAEMON + CLEAR + STOCK, runtime, code), made)
        yield made


@contextmanager
def _machine(engine, code, runtime, network):
    with _free_cache(runtime) as name:
        with suppress(NotFound):  # Left by a test that was killed.
            engine.api.remove_container(name, force=True)
        engine.volumes.create(name, labels={CACHE_LABEL: runtime})
        container = engine.containers.create(
            code,
            ["bash", "-c", BOOT],
            name=name,
            network=network,
            dns=["127.0.0.1"],  # Nothing listens: no query gets out.
            volumes=[f"{name}:/var/lib/docker"],
            tmpfs={"/run": "exec"},
            cap_add=["SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE"],
            security_opt=["seccomp=unconfined", "apparmor=unconfined"],
            cgroupns="private",
            init=True,
            cpu_shares=8 * 1024,  # On a busy host, as much as the containers inside it would get.
            use_config_proxy=False,
        )
        try:
            container.start()
            container.reload()
            address = container.attrs["NetworkSettings"]["Networks"][network]["IPAddress"]
            yield Machine(container, address)
        finally:
            container.stop()
            container.remove(force=True)


@contextmanager
def _free_cache(runtime):
    """The name of a volume that no other machine uses, in this test run or another."""
    for number in itertools.count(1):
        name = f"test-machine-{runtime.partition(':')[2]}-{number}"
        with (Path(tempfile.gettempdir()) / f"wherry-{name}.lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield name
            return


def _clear(machine):
    with suppress(APIError):  # The test has left it dead. The next one clears it.
        machine.shell(CLEAR, check=False)


def _drop_caches_but(engine, runtime):
    for volume in engine.volumes.list(filters={"label": CACHE_LABEL}):
        if volume.attrs["Labels"][CACHE_LABEL] != runtime:
            with suppress(APIError):  # It is in use.
                volume.remove()
