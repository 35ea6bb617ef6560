"""Checks that a path which a user gives cannot lead out of the folder that it is meant for."""

from collections.abc import Iterator

from ...field_errors import FieldError, invalid


def no_backsteps(path: str, at: str) -> Iterator[FieldError]:
    if ".." in path.split("/"):
        yield invalid(at, path, "must not contain '..'")


def stays_inside(path: str, at: str) -> Iterator[FieldError]:
    if path.startswith("/"):
        yield invalid(at, path, "must be a relative path")
    if ".." in path:
        yield from no_backsteps(path, at)


def is_file_path(path: str, at: str) -> Iterator[FieldError]:
    """Of a file that the kubelet writes. It keeps names that start with `..` for itself."""
    if path.startswith("/") or ".." in path:
        yield from stays_inside(path, at)
        if path.startswith("..") and not path.startswith("../"):
            yield invalid(at, path, "must not start with '..'")
