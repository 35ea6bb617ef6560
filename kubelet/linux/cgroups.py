"""A cgroup's own figures, from the files of version 1 or 2."""

from pathlib import Path

from ..runtime import Reading


def read_cgroup(root: Path, group: str) -> Reading | None:
    """None if it is gone."""
    try:
        if (root / "cgroup.controllers").exists():
            return _version_2(root / group)
        return _version_1(root, group)
    except (OSError, KeyError, ValueError):  # A file of a group that is being removed is empty.
        return None


def _version_2(folder: Path) -> Reading:
    cpu, memory = _table(folder / "cpu.stat"), _table(folder / "memory.stat")
    held = int((folder / "memory.current").read_text())
    return Reading(
        cpu_seconds=cpu["usage_usec"] / 1e6,
        working_set_bytes=max(held - memory.get("inactive_file", 0), 0),
        held_bytes=held,
        rss_bytes=memory.get("anon", 0),
        cache_bytes=memory.get("file", 0),
        periods=cpu.get("nr_periods", 0),
        throttled_periods=cpu.get("nr_throttled", 0),
        throttled_seconds=cpu.get("throttled_usec", 0) / 1e6,
        oom_kills=_table(folder / "memory.events").get("oom_kill", 0),
    )


def _version_1(root: Path, group: str) -> Reading:
    folder = root / "memory" / group
    cpu, memory = _table(root / "cpu" / group / "cpu.stat"), _table(folder / "memory.stat")
    held = int((folder / "memory.usage_in_bytes").read_text())
    return Reading(
        cpu_seconds=int((root / "cpuacct" / group / "cpuacct.usage").read_text()) / 1e9,
        working_set_bytes=max(held - memory.get("total_inactive_file", 0), 0),
        held_bytes=held,
        rss_bytes=memory.get("total_rss", 0),
        cache_bytes=memory.get("total_cache", 0),
        periods=cpu.get("nr_periods", 0),
        throttled_periods=cpu.get("nr_throttled", 0),
        throttled_seconds=cpu.get("throttled_time", 0) / 1e9,
        oom_kills=_table(folder / "memory.oom_control").get("oom_kill", 0),
    )


def _table(path: Path) -> dict[str, int]:
    """Empty where the kernel lacks the feature."""
    try:
        words = path.read_text().split()
    except FileNotFoundError:
        return {}
    return dict(zip(words[::2], map(int, words[1::2]), strict=True))
