"""The audit log: one line of JSON for each request, saying who did what and how it ended.

It holds no body and no header but the user agent, so no Secret and no token. It never fails a
request: a line that cannot be written is lost, and the server's own log says how many were.
"""

import logging
import os
import uuid
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from stat import S_ISREG
from urllib.parse import quote, urlencode

from wherry.api.objects import Json, encode
from wherry.api.times import format_micro_time, now
from wherry.failure import Failure

from .auth.users import user_info
from .call import Call, User

log = logging.getLogger(__name__)

MOST_FILE_BYTES = 32 * 2**20
OLD_FILES = 3  # `audit.log.1` is the newest of them.
MOST_TEXT_CHARACTERS = 2048  # Or a few huge requests could push all else out of the log.


class AuditLog:
    def __init__(self, path: Path, most_file_bytes: int = MOST_FILE_BYTES) -> None:
        self._path = path
        self._most_file_bytes = most_file_bytes
        self._file: int | None = None
        self._lost = 0
        try:
            self._open()
        except OSError as error:
            raise Failure(f"cannot open the audit log {path}: {error.strerror}") from error

    def record(self, call: Call, caller: User, code: int, source: str, received: datetime) -> None:
        if call.target.path == "/readyz" and call.headers.get("user-agent") == "wherry-gateway":
            return  # Four a second would soon push all else out.
        try:
            self._append(encode(event(call, caller, code, source, received, now())) + b"\n")
        except (OSError, UnicodeError) as error:
            if not self._lost:
                log.error("cannot write the audit log %s: %s", self._path, error)
            self._lost += 1
        else:
            if self._lost:
                log.warning("the audit log is written again; it lacks %d requests", self._lost)
            self._lost = 0

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with suppress(OSError):
                os.close(file)

    def _append(self, line: bytes) -> None:
        if self._was_rotated_by_another():
            self.close()
        file = self._open()
        status = os.fstat(file)
        size = status.st_size
        is_full = size and size + len(line) > self._most_file_bytes
        if S_ISREG(status.st_mode) and (is_full or not status.st_nlink):
            self._rotate()
            file, size = self._open(), 0
        if os.write(file, line) < len(line):
            os.ftruncate(file, size)  # Half a line would spoil the next one too.
            raise OSError("the disk is full")

    def _was_rotated_by_another(self) -> bool:
        """API servers that run side by side share the file."""
        with suppress(FileNotFoundError):
            return not os.path.samestat(os.fstat(self._open()), self._path.stat())
        return False

    def _open(self) -> int:
        if self._file is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            if self._path.is_file() and not self._path.is_symlink():  # Not /dev/stdout.
                with suppress(PermissionError):  # Another's file is theirs to protect.
                    os.fchmod(self._file, 0o600)
                    # In a container we are root, but the folder is that of the log's reader.
                    os.fchown(self._file, self._path.parent.stat().st_uid, -1)
        return self._file

    def _rotate(self) -> None:
        self.close()
        if not self._path.exists() or self._path.is_symlink():  # Deleted, or not ours to move.
            return
        names = [self._path, *(Path(f"{self._path}.{n + 1}") for n in range(OLD_FILES))]
        for newer, older in reversed(list(pairwise(names))):
            with suppress(FileNotFoundError):
                newer.replace(older)


def event(
    call: Call, caller: User, code: int, source: str, received: datetime, ended: datetime
) -> Json:
    """An Event of `audit.k8s.io/v1`, at the level Metadata."""
    target = call.target
    query = f"?{urlencode(call.query_pairs, errors='replace')}" if call.query_pairs else ""
    subject = {
        "resource": target.plural,
        "namespace": target.namespace,
        "name": target.name,
        "apiGroup": target.group,
        "apiVersion": target.version,
        "subresource": target.subresource,
    }
    outcome = {"metadata": {}, **({"status": "Failure"} if code >= 400 else {}), "code": code}
    fields = {
        "kind": "Event",
        "apiVersion": "audit.k8s.io/v1",
        "level": "Metadata",
        "auditID": str(uuid.uuid4()),
        "stage": "ResponseStarted" if (target.verb, code) == ("watch", 200) else "ResponseComplete",
        "requestURI": _cut(quote(target.path, safe="/:", errors="replace") + query),
        "verb": target.verb,
        "user": user_info(caller),
        "impersonatedUser": user_info(call.user) if call.user != caller else None,
        "sourceIPs": [source] if source else None,
        "userAgent": _cut(call.headers.get("user-agent", "")),
        "objectRef": {k: _cut(v) for k, v in subject.items() if v} if target.plural else None,
        "responseStatus": outcome,
        "requestReceivedTimestamp": format_micro_time(received),
        "stageTimestamp": format_micro_time(ended),
        "annotations": {name: _cut(text) for name, text in call.audit_notes.items()},
    }
    return {name: value for name, value in fields.items() if value or name == "user"}


def _cut(text: str) -> str:
    return text if len(text) <= MOST_TEXT_CHARACTERS else text[:MOST_TEXT_CHARACTERS] + "..."
