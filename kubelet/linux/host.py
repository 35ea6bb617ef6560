"""What this machine is and has."""

import os
import platform
import shutil
import uuid
from pathlib import Path

from wherry.api.objects import Object
from wherry.api.quantity import canonical

from ..runtime import Machine

MOST_PODS = 110
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
# In the order of their bits, from capabilities(7).
CAPABILITIES = """CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP
    LINUX_IMMUTABLE NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE
    SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME
    SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG
    WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE"""


def describe(docker_info: Object, state: Path) -> Machine:
    machine_id = uuid.uuid5(uuid.NAMESPACE_OID, docker_info["ID"])  # It lasts as long as the data.
    return Machine(
        info={
            "architecture": ARCHITECTURES.get(platform.machine(), platform.machine()),
            "bootID": boot_id(),
            "containerRuntimeVersion": f"docker://{docker_info['ServerVersion']}",
            "kernelVersion": platform.release(),
            "machineID": machine_id.hex,
            "operatingSystem": "linux",
            "osImage": platform.freedesktop_os_release()["PRETTY_NAME"],
            "systemUUID": str(machine_id),
        },
        capacity={
            "cpu": str(len(os.sched_getaffinity(0))),
            "memory": _kibibytes(docker_info["MemTotal"]),
            "ephemeral-storage": _kibibytes(shutil.disk_usage(state).total),
            "pods": str(MOST_PODS),
        },
        capabilities=_capabilities(),
        resolv_conf=Path("/etc/resolv.conf").read_text(),
    )


def ensure_machine_id(machine_id: str) -> None:
    """Log collectors mount this file, and an image has none of its own."""
    path = Path("/etc/machine-id")
    if not path.exists() or not path.read_text().strip():
        path.write_text(f"{machine_id}\n")


def boot_id() -> str:
    """New when the node's container has restarted, and the same when only the kubelet has.

    The kernel's own boot id is the host's, so we add the moment at which process 1 began.
    """
    kernel = uuid.UUID(Path("/proc/sys/kernel/random/boot_id").read_text().strip())
    began = Path("/proc/1/stat").read_text().rpartition(")")[2].split()[19]
    return str(uuid.uuid5(kernel, began))


def least_oom_score() -> int:
    """Going below our own takes a capability that the node may lack."""
    return max(int(Path("/proc/self/oom_score_adj").read_text()), 0)


def _capabilities() -> frozenset[str]:
    status = Path("/proc/self/status").read_text()
    mask = int(status.partition("CapBnd:")[2].split()[0], 16)
    return frozenset(name for bit, name in enumerate(CAPABILITIES.split()) if mask >> bit & 1)


def _kibibytes(size: int) -> str:
    return canonical(f"{size // 1024}Ki")
