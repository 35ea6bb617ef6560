"""Where a cluster keeps its settings, keys and kubeconfig on the host.

Each cluster has one folder, private to its user. `wherry up` makes it under $WHERRY_HOME or
~/.local/state/wherry; `docker compose up` makes it under `.wherry` in the checkout.
Every `wherry get` imports this module, so it stays light.
"""

import fcntl
import json
import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from wherry import __version__
from wherry.failure import Failure

from .formats import FORMAT, check_format
from .settings import DEFAULT_NAME, Settings, check_name

COMPOSE_FOLDER = ".wherry"
RECORD = "cluster.json"
RESTORING, DELETING = "restoring", "deleting"  # While either file is there, the data is not whole.


@dataclass(frozen=True)
class Home:
    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def kubeconfig(self) -> Path:
        return self.path / "kubeconfig"

    @property
    def audit_log(self) -> Path:
        return self.path / "audit" / "audit.log"

    def credentials(self, component: str) -> Path:
        return self.path / "credentials" / component

    def fault_mark(self, component: str) -> Path:
        """It exists during a drill that leaves no other trace that we could see."""
        return self.path / "run" / f"{component}.fault"

    def exists(self) -> bool:
        return (self.path / RECORD).exists()

    def load(self) -> Settings:
        try:
            record = {**json.loads((self.path / RECORD).read_bytes())}
            found, writer = record.pop("format", 1), record.pop("wherry", None)
            check_format(f"the cluster {self.name!r}", found, writer)
            return Settings(**record)
        except (OSError, TypeError, ValueError) as error:
            raise Failure(
                f"cannot read {self.path / RECORD}: {error}. It is damaged, or a newer wherry "
                f"wrote it. 'wherry down --name {self.name}' deletes the cluster."
            ) from error

    def save(self, settings: Settings) -> None:
        """It comes before any component is started, so the format here speaks for all the data."""
        record = {"format": FORMAT, "wherry": __version__, **asdict(settings)}
        write_private(self.path / RECORD, json.dumps(record, indent=2).encode() + b"\n")

    def mark_restoring(self, snapshot: Path) -> None:
        write_private(self.path / RESTORING, os.fsencode(snapshot))

    def mark_whole(self) -> None:
        for mark in RESTORING, DELETING:
            (self.path / mark).unlink(missing_ok=True)

    def mark_deleting(self) -> None:
        with suppress(OSError):  # A full disk must not keep us from freeing it.
            (self.path / DELETING).touch(mode=0o600)

    def check_whole(self) -> None:
        if (self.path / DELETING).exists():
            doing, command = "deleted", "down"
        elif (mark := self.path / RESTORING).exists():
            doing = "restored"
            command = f"snapshot restore {shlex.quote(os.fsdecode(mark.read_bytes()))}"
        else:
            return
        raise Failure(
            f"the cluster {self.name!r} is only partly {doing}. "
            f"To finish that, run: wherry {command} --name {self.name}"
        )

    def delete(self) -> None:
        """What tells of the cluster goes last, so that an interrupted deletion can be finished."""
        for path in sorted(
            self.path.iterdir(), key=lambda x: (x.name == DELETING, x.name == RECORD)
        ):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        self.path.rmdir()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One change to a cluster at a time."""
        with ExitStack() as stack:
            stack.enter_context(_file_errors(self))
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.callback(os.close, folder := os.open(self.path, os.O_RDONLY))
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Failure(
                    f"another wherry command is changing the cluster {self.name!r}. "
                    "Try again when it has finished."
                ) from None
            yield


def default_kubeconfig() -> Path | None:
    """That of the cluster named `wherry`, or else of the only cluster."""
    home = _default(all_homes())
    return home.kubeconfig if home and home.kubeconfig.exists() else None


def find_home(name: str | None) -> Home:
    """Of a cluster that exists. Without a name: the one named `wherry`, or else the only one."""
    homes = all_homes()
    if home := homes.get(name) if name is not None else _default(homes):
        return home
    known = ", ".join(sorted(homes))
    if not homes:
        raise Failure("there is no cluster. Start one with 'wherry up'.")
    if name is None:
        raise Failure(f"there are several clusters: {known}. Choose one with --name.")
    raise Failure(f"there is no cluster named {name!r}, only: {known}")


def home_for(name: str) -> Home:
    """Where the cluster of this name is, or would be."""
    check_name("cluster", name)
    return all_homes().get(name) or Home(state_folder() / name)


def all_homes() -> dict[str, Home]:
    """Of two with one name, the one started last: `docker compose down` leaves its folder."""
    records = [
        (status.st_mtime, record.parent)
        for folder in _folders()
        if os.access(folder, os.R_OK | os.X_OK)
        for record in folder.glob(f"*/{RECORD}")
        # Someone else's, in a shared parent such as /tmp, must not become our default.
        if (status := record.stat()).st_uid == os.getuid() or folder == state_folder()
    ]
    return {path.name: Home(path) for _, path in sorted(records)}


def state_folder() -> Path:
    if chosen := os.environ.get("WHERRY_HOME"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "wherry"


def write_private(path: Path, content: bytes, durable: bool = True) -> None:
    """Whole or not at all, and never readable by others, even for a moment.

    If it is `durable`, that also holds after a power cut.
    """
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
            stream.write(content)
            stream.flush()
            if durable:
                os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _file_errors(home: Home) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # Of our own output.
        raise
    except OSError as error:
        raise Failure(
            f"cannot use {error.filename or home.path}: {error.strerror or error}. "
            "Mend that, and run the command again."
        ) from error


def _folders() -> list[Path]:
    """$WHERRY_HOME stands alone, so that a test or a script sees no clusters but its own."""
    if os.environ.get("WHERRY_HOME"):
        return [state_folder()]
    checkouts = {Path.cwd(), *Path.cwd().parents, Path(__file__).parents[2]}
    return [state_folder(), *(each / COMPOSE_FOLDER for each in checkouts)]


def _default(homes: dict[str, Home]) -> Home | None:
    return next(iter(homes.values())) if len(homes) == 1 else homes.get(DEFAULT_NAME)
