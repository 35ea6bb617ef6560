"""Finding the host's Docker engine as the `docker` command does, and saying why if we cannot."""

import errno
import getpass
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import docker
from docker.context import ContextAPI
from docker.errors import APIError, DockerException

from wherry.failure import Failure

DEFAULT_ADDRESS = "unix:///var/run/docker.sock"
ANSWER_SECONDS = 15
CALL_SECONDS = 300
PARALLEL_CALLS = 16
WITHOUT_DOCKER = "or run a cluster with no containers: 'wherry up --no-docker'"


class NoEngine(Failure):
    """Nothing is there. An engine that is there and refuses us is a plain Failure."""


def connect() -> docker.DockerClient:
    address = engine_address()
    try:
        if os.environ.get("DOCKER_HOST"):
            client = docker.from_env(timeout=ANSWER_SECONDS, max_pool_size=PARALLEL_CALLS)
        else:
            client = docker.DockerClient(
                address,
                tls=_context().TLSConfig or False,
                timeout=ANSWER_SECONDS,
                max_pool_size=PARALLEL_CALLS,
                use_ssh_client=address.startswith("ssh:"),
            )
    except (DockerException, OSError) as error:
        raise _explained(address, error) from error
    client.api.timeout = CALL_SECONDS
    return client


def engine_address() -> str:
    if address := os.environ.get("DOCKER_HOST"):
        return address
    return str(_context().Host or DEFAULT_ADDRESS).replace("http+unix:", "unix:")


@contextmanager
def engine_errors(doing: str) -> Iterator[None]:
    """Turn the SDK's exceptions into a sentence. Those of its HTTP library are OSErrors."""
    try:
        yield
    except APIError as error:
        raise Failure(f"Docker refused to {doing}: {error.explanation or error}") from error
    except (DockerException, OSError) as error:
        raise Failure(f"could not {doing}: {error}") from error


def _context() -> docker.context.Context:
    name = os.environ.get("DOCKER_CONTEXT")
    if (context := ContextAPI.get_context(name)) is None:
        raise Failure("the chosen Docker context does not exist. See 'docker context ls'.")
    return context


def _explained(address: str, error: BaseException) -> Failure:
    cause = error
    while deeper := cause.__cause__ or cause.__context__:
        cause = deeper
    number = getattr(cause, "errno", None)
    if number in (errno.EACCES, errno.EPERM):
        return Failure(
            f"cannot use Docker at {address}: the user {getpass.getuser()!r} may not open that "
            "socket. Add the user to the 'docker' group ('sudo usermod -aG docker $USER') and log "
            f"in again, {WITHOUT_DOCKER}."
        )
    if number in (errno.ENOENT, errno.ECONNREFUSED):
        remedy = (
            "Start it ('sudo systemctl start docker', or open Docker Desktop)"
            if shutil.which("docker")
            else "Install Docker Engine or Docker Desktop"
        )
        return NoEngine(f"no Docker engine answers at {address}. {remedy}, {WITHOUT_DOCKER}.")
    return Failure(f"cannot use Docker at {address}: {cause}. See whether 'docker info' works.")
