"""A cluster as processes of the host: a real etcd and control plane, and simulated nodes only.

They outlive the command that starts them. A component is running exactly while its pid file is
locked: the process inherits the lock, so a pid that another program has since got is never used.
"""

import fcntl
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from wherry.failure import Failure

from .definition import Places, command, components
from .home import Home
from .members import OPTIONAL_FLAGS
from .runner import LOG_LINES, Report, State
from .settings import SIMULATOR, Settings

OLDEST_ETCD = (3, 4, 23)
STOP_SECONDS = 10
# Does what Docker's restart policy does, but gives up on a program that fails as it starts.
KEEPER = 'while began=$(date +%s); "$@"; [ $(($(date +%s) - began)) -ge 10 ]; do :; done'
RENEWER = "renewer"  # No component: a shell that sleeps, and renews the certificates once a day.
DAILY = 'sleep 86400; exec "$@"'


@dataclass(frozen=True)
class LocalRunner:
    home: Home
    settings: Settings

    def start(self, components: Sequence[str]) -> None:
        for component in components:
            self._resume(component)
            if not self._pid(component):
                self._spawn(component)

    def kill(self, component: str) -> None:
        self._end(component, signal.SIGKILL)

    def stop(self) -> None:
        """Whatever could be running, since `down` may not know the settings."""
        most = replace(self.settings, ha=True, etcd_servers=())
        for component in reversed([*most.control_plane, SIMULATOR, RENEWER]):
            self.stop_one(component)

    def stop_one(self, component: str) -> None:
        self._resume(component)
        if not self._end(component, signal.SIGTERM):
            self.kill(component)

    def pause(self, component: str) -> None:
        if not self._pid(component):
            raise Failure(f"{component} is not running")
        self.home.fault_mark(component).touch()
        self._signal(component, signal.SIGSTOP)

    def state(self, component: str) -> State:
        if not self._pid(component):
            return "stopped"
        return "paused" if self.home.fault_mark(component).exists() else "running"

    def run_beside(self, component: str, module: str, words: Sequence[str]) -> str:
        folder = self.home.credentials(self.settings.role(component))
        program = [sys.executable, "-m", module, f"--credentials={folder}", *words]
        done = subprocess.run(program, capture_output=True, text=True, check=False)
        if done.returncode:
            raise Failure(f"could not run {module}: {done.stderr.strip()}")
        return done.stdout

    def started_at(self, component: str) -> datetime | None:
        if not self._pid(component):
            return None
        return datetime.fromtimestamp(self._pid_file(component).stat().st_mtime, UTC)

    def log(self, component: str, lines: int | None = LOG_LINES) -> str:
        path = self.log_file(component)
        found = path.read_text(errors="replace").splitlines(True) if path.exists() else []
        return "".join(found if lines is None else found[max(len(found) - lines, 0) :])

    def log_file(self, component: str) -> Path:
        return self.home.path / "logs" / f"{component}.log"

    def _spawn(self, component: str) -> None:
        words = self._command(component)
        pid_file, log_file = self._pid_file(component), self.log_file(component)
        for folder in pid_file.parent, log_file.parent, self.home.audit_log.parent:
            folder.mkdir(mode=0o700, exist_ok=True)
        with pid_file.open("w") as lock, log_file.open("ab") as log:
            fcntl.flock(lock, fcntl.LOCK_EX)
            os.write(lock.fileno(), b"0".ljust(10))  # A full disk must fail us before it runs.
            process = subprocess.Popen(
                ["sh", "-c", KEEPER, component, *words],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.home.path,
                # etcd refuses to start when a variable and a flag say the same thing.
                env={key: text for key, text in os.environ.items() if not key.startswith("ETCD_")},
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
            os.pwrite(lock.fileno(), b"%d" % process.pid, 0)
        threading.Thread(target=process.wait, daemon=True).start()  # Leaves no zombie.

    def _command(self, component: str) -> list[str]:
        if component == RENEWER:
            job = [sys.executable, "-m", "wherry.cluster.renewal", f"--home={self.home.path}"]
            return ["sh", "-c", DAILY, RENEWER, *job]
        if component not in components(self.settings):
            raise Failure(f"the cluster {self.settings.name!r} has no component {component!r}")
        role = self.settings.role(component)
        places = Places(
            python=sys.executable,
            etcd=find_etcd() if role == "etcd" else "",
            credentials=str(self.home.credentials(role)),
            data=str(self.home.path / "data"),
            audit_log=str(self.home.audit_log),
        )
        words = command(self.settings, component, places)
        return known_to_etcd(words, _ask(places.etcd, "--help")) if role == "etcd" else words

    def _resume(self, component: str) -> None:
        self._signal(component, signal.SIGCONT)
        self.home.fault_mark(component).unlink(missing_ok=True)

    def _signal(self, component: str, how: signal.Signals) -> None:
        if pid := self._pid(component):
            with suppress(ProcessLookupError):
                os.killpg(pid, how)

    def _end(self, component: str, how: signal.Signals) -> bool:
        self._signal(component, how)
        deadline = time.monotonic() + STOP_SECONDS
        while self._pid(component):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.02)
        return True

    def _pid(self, component: str) -> int | None:
        with suppress(FileNotFoundError), self._pid_file(component).open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(file.read() or 0) or None
        return None

    def _pid_file(self, component: str) -> Path:
        return self.home.path / "run" / f"{component}.pid"


def find_etcd() -> str:
    """On PATH, or beside this Python, where the checkout's set-up links it."""
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    if found := shutil.which("etcd", path=path):
        return str(Path(found).absolute())
    raise Failure(
        "a cluster without Docker needs the program etcd, and it is not on PATH. Install it "
        "('apt install etcd-server', 'brew install etcd'); in a checkout, 'make up' fetches it."
    )


def check_etcd(report: Report) -> None:
    etcd = find_etcd()
    if warning := judge_etcd(etcd, _ask(etcd, "--version")):
        report(warning)


def judge_etcd(path: str, version_text: str) -> str | None:
    """A warning, if this release deserves one. A failure, if it is of no use."""
    if not (found := re.search(r"etcd Version: ((\d+)\.(\d+)\.(\d+))", version_text)):
        raise Failure(f"{path} does not tell its version: {version_text.strip()}")
    version = tuple(map(int, found.groups()[1:]))
    if version < OLDEST_ETCD:
        oldest = ".".join(map(str, OLDEST_ETCD))
        raise Failure(f"{path} is etcd {found[1]}, and the oldest that works is {oldest}")
    if version < (3, 5):
        return f"Warning: etcd {found[1]} can lose watch events. Prefer 3.5.28, 3.6.9 or later."
    return None


def known_to_etcd(words: Sequence[str], help_text: str) -> list[str]:
    unknown = tuple(flag for flag in OPTIONAL_FLAGS if flag not in help_text)
    return [word for word in words if not word.startswith(unknown)]


def _ask(etcd: str, flag: str) -> str:
    answer = subprocess.run([etcd, flag], capture_output=True, text=True, check=False)
    return answer.stdout + answer.stderr
