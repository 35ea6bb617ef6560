"""A cluster's entries in the user's own ~/.kube/config: added on request, removed with it."""

from pathlib import Path

import yaml

from wherry.api.objects import Json
from wherry.failure import Failure

from .home import Home, write_private

SECTIONS = ("clusters", "users", "contexts")


def merge(home: Home) -> Path:
    """Add the cluster and make it current. Everything else in the file is kept."""
    path = _users_file()
    ours, theirs = _read(home.kubeconfig), _read(path)
    _write(path, merged(theirs, ours))
    (home.path / "merged").touch()
    return path


def refresh(home: Home) -> None:
    """If it was merged, bring its entries up to date. The current context stays."""
    path = _users_file()
    if (home.path / "merged").exists() and path.exists():
        theirs = _read(path)
        current = {"current-context": theirs.get("current-context", "")}
        _write(path, merged(theirs, _read(home.kubeconfig)) | current)


def unmerge(home: Home) -> None:
    path = _users_file()
    if (home.path / "merged").exists() and home.kubeconfig.exists() and path.exists():
        _write(path, without(_read(path), _read(home.kubeconfig)["current-context"]))


def merged(theirs: Json, ours: Json) -> Json:
    name = ours["current-context"]
    rest = without(theirs, name)
    joined = {section: [*rest[section], *ours[section]] for section in SECTIONS}
    return {**ours, **rest, **joined, "current-context": name}


def without(content: Json, name: str) -> Json:
    kept = {
        section: [each for each in content.get(section) or () if each.get("name") != name]
        for section in SECTIONS
    }
    current = {"current-context": ""} if content.get("current-context") == name else {}
    return {**content, **kept, **current}


def _users_file() -> Path:
    return (Path.home() / ".kube/config").resolve()  # If it is a link, it stays one.


def _read(path: Path) -> Json:
    try:
        content = (yaml.safe_load(path.read_bytes()) if path.exists() else None) or {}
    except (OSError, yaml.YAMLError) as error:
        raise Failure(f"cannot read {path}, so it was left as it is: {error}") from error
    if not isinstance(content, dict) or not all(_is_section(content.get(s)) for s in SECTIONS):
        raise Failure(f"{path} is not a kubeconfig, so it was left as it is")
    return content


def _is_section(entries: object) -> bool:
    return not entries or (isinstance(entries, list) and all(isinstance(e, dict) for e in entries))


def _write(path: Path, content: Json) -> None:
    try:
        write_private(path, yaml.safe_dump(content, sort_keys=False).encode())
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}") from error
