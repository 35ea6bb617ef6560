"""What the kubelet needs from a machine, as protocols and the values that cross them.

`linux/` fulfils them with Docker and the kernel, and `simulated.py` in memory. A runtime keeps what
it must remember where it outlives the kubelet, so `observe` is all that adoption takes.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from wherry.api.types import NodeSystemInfo


class RuntimeFailure(Exception):
    """The machine refused or did not answer. The message is fit for a pod's status."""


@dataclass(frozen=True)
class Machine:
    info: NodeSystemInfo
    capacity: Mapping[str, str]
    capabilities: frozenset[str]  # The most that a container here can have.
    resolv_conf: str = ""


@dataclass(frozen=True)
class Exit:
    code: int
    reason: str
    at: datetime
    message: str = ""


@dataclass(frozen=True)
class Run:
    """One run of one of a pod's containers. A restart is a new run."""

    id: str  # With the runtime's scheme, as in the pod's status: `docker://...`.
    name: str
    attempt: int
    crashes: int  # How many short runs came straight before it.
    sandbox: str
    image: str
    image_id: str
    started_at: datetime
    exit: Exit | None = None
    lost: bool = False  # The runtime no longer has it, and only the pod's status tells of it.


@dataclass(frozen=True)
class Sandbox:
    """Holds the namespaces that a pod's containers share."""

    id: str
    ready: bool  # It runs and has its network.
    address: str  # Empty in the node's own network.
    started_at: datetime


@dataclass(frozen=True)
class Observed:
    sandbox: Sandbox | None = None
    runs: Sequence[Run] = ()


@dataclass(frozen=True)
class SandboxSpec:
    uid: str
    namespace: str
    pod: str
    hostname: str
    pod_range: str  # The node's share of the pod network. Empty until it has one.
    host_network: bool
    host_ipc: bool
    host_pid: bool
    sysctls: Mapping[str, str]
    shares_processes: bool = False


@dataclass(frozen=True)
class Mount:
    source: str
    target: str
    read_only: bool = False
    propagation: str = "None"


@dataclass(frozen=True)
class Security:
    user: str = ""  # `UID[:GID]`, or empty for the image's.
    groups: Sequence[int] = ()
    add: Sequence[str] = ()
    drop: Sequence[str] = ()
    read_only_root: bool = False
    no_new_privileges: bool = False
    unmasked: bool = False
    seccomp: str = "Unconfined"  # Or RuntimeDefault, or Localhost with a profile.
    seccomp_profile: str = ""


@dataclass(frozen=True)
class Limits:
    cpu_shares: int
    cpu_quota_micros: int  # In each tenth of a second. 0 is no limit.
    memory_bytes: int
    oom_score: int


@dataclass(frozen=True)
class ContainerSpec:
    pod: SandboxSpec
    sandbox: str
    name: str
    attempt: int
    crashes: int
    image: str
    image_id: str
    command: Sequence[str]
    args: Sequence[str]
    env: Mapping[str, str]
    working_dir: str
    mounts: Sequence[Mount]
    security: Security
    limits: Limits
    processes_of: str  # The sandbox or run whose processes it sees, if any.
    stdin: bool
    stdin_once: bool
    tty: bool
    message_path: str
    message_from_logs: bool
    is_init_step: bool  # Only a simulation needs these two, as it has no program to obey.
    annotations: Mapping[str, str]


@dataclass(frozen=True)
class Image:
    id: str
    user: str = ""
    size_bytes: int = 0
    etag: str = ""  # The host's id for it, if it was borrowed.


@dataclass(frozen=True)
class StoredImage:
    id: str
    tags: Sequence[str]
    size_bytes: int
    idle_seconds: float
    named: bool  # A pod could still ask for it. One whose tag has moved on is not.
    fetched: bool  # The kubelet pulled or borrowed it, and could again.


@dataclass(frozen=True)
class Login:
    user: str
    password: str = field(repr=False)


@dataclass(frozen=True)
class DiskUse:
    runs: Mapping[str, int]  # The bytes of each one's logs and changed files.
    volumes: Mapping[str, int]


@dataclass(frozen=True, slots=True)
class Reading:
    """A cgroup's figures. All but the bytes count up from its start."""

    cpu_seconds: float = 0
    working_set_bytes: int = 0
    held_bytes: int = 0
    rss_bytes: int = 0
    cache_bytes: int = 0
    periods: int = 0
    throttled_periods: int = 0
    throttled_seconds: float = 0
    oom_kills: int = 0


@dataclass(frozen=True)
class Exec:
    run: str
    command: Sequence[str]


@dataclass(frozen=True)
class HttpGet:
    url: str
    headers: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class TcpConnect:
    host: str
    port: int


@dataclass(frozen=True)
class GrpcHealth:
    host: str
    port: int
    service: str = ""


Check = Exec | HttpGet | TcpConnect | GrpcHealth


@dataclass(frozen=True)
class LogQuery:
    follow: bool = False
    since: datetime | None = None
    tail_lines: int | None = None
    timestamps: bool = False


@dataclass(frozen=True)
class File:
    content: bytes = field(repr=False)
    mode: int = 0o644
    owner: int = 0


class Storage(Protocol):
    """A pod's files on the node. Each call may be repeated, and returns a path to mount."""

    def folder(self, uid: str, volume: str, group: int | None, memory_bytes: int | None) -> str:
        """A writable folder: on disk, or a tmpfs of `memory_bytes` (0 for the kernel's choice)."""

    def project(self, uid: str, volume: str, group: int | None, files: Mapping[str, File]) -> str:
        """A folder in memory that holds just these files. A reader sees all of a change or none."""

    def host_path(self, path: str, type_: str) -> str:
        """A path of the node's own, checked or made as a hostPath's type asks."""

    def sub_path(self, uid: str, slot: str, volume_path: str, inside: str) -> str:
        """A part of a volume, pinned so that no link can lead it outside."""

    def etc_file(self, uid: str, name: str, text: str) -> str:
        """One of the files that the pod's containers find in /etc."""


class ImageStore(Protocol):
    async def find(self, reference: str) -> Image | None: ...
    async def pull(self, reference: str, login: Login | None) -> Image: ...

    async def load(self, reference: str, etag: str, archive: AsyncIterator[bytes]) -> Image:
        """From what `docker save` wrote. `find` gives it with that ETag from then on."""

    async def stored(self) -> Sequence[StoredImage]:
        """Those that no container uses, but for the node's own."""

    async def remove(self, image: StoredImage) -> None: ...


class Meter(Protocol):
    """In bytes. Memory is the working set, and is read without waiting for anything."""

    def memory_of_all(self) -> int: ...
    def memory_of(self, run: str) -> int: ...
    def reading_of_node(self) -> Reading | None: ...
    def reading_of(self, run: str) -> Reading | None: ...
    def free_disk_bytes(self) -> int: ...
    async def disk_of(self, uid: str) -> DiskUse: ...


class Listener(Protocol):
    def pod_changed(self, uid: str) -> None: ...
    def images_changed(self) -> None: ...
    def health_changed(self, problem: str) -> None: ...


class Runtime(Protocol):
    """Every call has a deadline, raises `RuntimeFailure`, and holds up no other call."""

    @property
    def simulated(self) -> bool: ...

    @property
    def storage(self) -> Storage: ...

    @property
    def images(self) -> ImageStore: ...

    @property
    def meter(self) -> Meter | None:
        """None where pods use nothing."""

    async def connect(self) -> Machine:
        """Wait until the machine can run pods."""

    async def watch(self, listener: Listener) -> None:
        """Run for ever. Every pod of which anything is left here is named at least once."""

    async def observe(self, uid: str) -> Observed: ...

    async def make_sandbox(self, spec: SandboxSpec) -> None:
        """In the place of any that the pod has."""

    async def create(self, spec: ContainerSpec) -> str:
        """The new run's id. It is observed only once `start` has been tried."""

    async def start(self, run: str) -> None: ...
    async def resize(self, run: str, limits: Limits) -> None: ...
    async def stop(self, run: str, grace_seconds: int) -> None: ...
    async def remove(self, run: str) -> None: ...

    async def check(self, check: Check, timeout_seconds: float) -> str | None:
        """What went wrong, or None if it passed."""

    def logs(self, run: str, query: LogQuery) -> AsyncGenerator[bytes]: ...

    async def release_pod(self, uid: str) -> None:
        """Take back the sandbox, address and volumes, and leave the logs."""

    async def remove_pod(self, uid: str) -> None:
        """Leave nothing."""
