import json
import os

import pytest

from wherry.api.times import now
from wherry.apiserver.audit import OLD_FILES, AuditLog
from wherry.apiserver.call import Call, User
from wherry.apiserver.target import parse_target
from wherry.failure import Failure

ANN = User("ann")


def record(log, name):
    call = Call(None, parse_target("GET", f"/api/v1/nodes/{name}", {}), ANN)
    log.record(call, ANN, 200, "127.0.0.1", now())


def names(path):
    return [json.loads(line)["objectRef"]["name"] for line in path.read_text().splitlines()]


def test_rotation_keeps_the_latest_lines_in_private_files_of_bounded_size(tmp_path):
    log = AuditLog(tmp_path / "audit.log", most_file_bytes=2000)
    for number in range(100):
        record(log, number)
    log.close()
    files = sorted(tmp_path.iterdir(), reverse=True)
    assert len(files) == OLD_FILES + 1
    assert all(f.stat().st_size <= 2000 and f.stat().st_mode & 0o777 == 0o600 for f in files)
    kept = [int(name) for file in files for name in names(file)]
    assert kept == list(range(100 - len(kept), 100))


def test_a_full_disk_loses_lines_but_spoils_none_and_fails_nothing(tmp_path, monkeypatch, caplog):
    log, write = AuditLog(tmp_path / "audit.log"), os.write
    record(log, "before")
    with monkeypatch.context() as full:
        full.setattr(os, "write", lambda file, data: write(file, data[:10]))
        record(log, "lost")
        record(log, "lost")
    record(log, "after")
    log.close()
    assert names(tmp_path / "audit.log") == ["before", "after"]
    assert [each.levelname for each in caplog.records] == ["ERROR", "WARNING"]
    assert "lacks 2 requests" in caplog.text


def test_a_deleted_log_is_begun_again_and_a_name_cannot_forge_or_flood_it(tmp_path):
    log = AuditLog(tmp_path / "audit.log")
    (tmp_path / "audit.log").unlink()
    record(log, 'a"\n{}')
    record(log, "b" * 60000)
    log.close()
    assert names(tmp_path / "audit.log") == ['a"\n{}', "b" * 2048 + "..."]


def test_a_log_that_cannot_be_opened_stops_the_start(tmp_path):
    with pytest.raises(Failure, match="cannot open the audit log"):
        AuditLog(tmp_path)
