"""Which standard a namespace's labels ask for in each mode, and what a pod does against it."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from wherry.api.objects import Object

from ....field_errors import FieldError, invalid
from . import baseline, restricted
from .subject import Subject, Violation

PREFIX = "pod-security.kubernetes.io/"
MODES = ("enforce", "audit", "warn")
LEVELS = ("privileged", "baseline", "restricted")  # Each stricter than the one before.
LATEST = 34
_VERSION = re.compile(r"latest|v1\.(0|[1-9][0-9]{0,17})")


class Standard(NamedTuple):
    level: str
    version: str

    def __str__(self) -> str:
        return f'"{self.level}:{self.version}"'

    @property
    def strictness(self) -> int:
        return LEVELS.index(self.level)

    def violations(self, pod: Object) -> list[Violation]:
        if not self.strictness:
            return []
        version = LATEST if self.version == "latest" else int(self.version.removeprefix("v1."))
        checks = baseline.CHECKS if self.level == "baseline" else restricted.checks(version)
        subject = Subject(pod, version)
        return [violation for check in checks for violation in check(subject)]


def standard(labels: Mapping[str, str], mode: str) -> Standard:
    """A level that makes no sense is enforced as the strictest. What is enforced is warned of."""
    level = labels.get(PREFIX + mode, "privileged")
    version = labels.get(f"{PREFIX}{mode}-version", "latest")
    if mode == "warn" and PREFIX + mode not in labels:
        level, enforced_version = standard(labels, "enforce")
        version = labels.get(f"{PREFIX}warn-version", enforced_version)
    if level not in LEVELS:
        level = "restricted" if mode == "enforce" else "privileged"
    return Standard(level, version if _VERSION.fullmatch(version) else "latest")


def check_labels(labels: Mapping[str, str]) -> Iterator[FieldError]:
    for mode in MODES:
        if (level := labels.get(key := PREFIX + mode, "privileged")) not in LEVELS:
            yield invalid(f"metadata.labels[{key}]", level, f"must be one of {', '.join(LEVELS)}")
        if not _VERSION.fullmatch(version := labels.get(key := f"{key}-version", "latest")):
            yield invalid(f"metadata.labels[{key}]", version, 'must be "latest" or "v1.x"')
