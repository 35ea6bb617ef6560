"""Where a cluster keeps its settings, keys and kubeconfig on the host.

Each cluster has one folder, private to its user. `wherry up` makes it under $WHERRY_HOME or
~/.local/state/wherry; `docker compose up` makes it under `.wherry` in the checkout.
Every `wherry get` imports this module, so it stays light.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from wherry.failure import Failure

from .settings import DEFAULT_NAME, Settings, check_name

COMPOSE_FOLDER = ".wherry"
RECORD = "cluster.json"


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
            return Settings(**json.loads((self.path / RECORD).read_bytes()))
        except (OSError, TypeError, ValueError) as error:
            raise Failure(
                f"cannot read {self.path / RECORD}: {error}. It is damaged, or a newer wherry "
                f"wrote it. 'wherry down --name {self.name}' deletes the cluster."
            ) from error

    def save(self, settings: Settings) -> None:
        write_private(self.path / RECORD, json.dumps(asdict(settings), indent=2).encode() + b"\n")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One change to a cluster at a time."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Failure(
                    f"another wherry command is changing the cluster {self.name!r}. "
                    "Try again when it has finished."
                ) from None
            yield
        finally:
            os.close(folder)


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


def write_private(path: Path, content: bytes) -> None:
    """Whole or not at all, and never readable by others, even for a moment."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
        stream.write(content)
    draft.replace(path)


def _folders() -> list[Path]:
    """$WHERRY_HOME stands alone, so that a test or a script sees no clusters but its own."""
    if os.environ.get("WHERRY_HOME"):
        return [state_folder()]
    checkouts = {Path.cwd(), *Path.cwd().parents, Path(__file__).parents[2]}
    return [state_folder(), *(each / COMPOSE_FOLDER for each in checkouts)]


def _default(homes: dict[str, Home]) -> Home | None:
    return next(iter(homes.values())) if len(homes) == 1 else homes.get(DEFAULT_NAME)
