"""Our specs as Docker's JSON, and Docker's JSON as our observations. Pure.

All that must outlive the kubelet is in a container's labels. Names are deterministic, so a create
that is repeated meets its first attempt. Docker never restarts a container: that is the planner's.
"""

from datetime import datetime

from wherry.api.objects import Json, Object
from wherry.api.times import parse_time

from ..confinement import CPU_PERIOD_MICROS
from ..runtime import ContainerSpec, Exit, Limits, Mount, Run, SandboxSpec

SCHEME = "docker://"
POD_UID = "io.kubernetes.pod.uid"
POD_NAME, POD_NAMESPACE = "io.kubernetes.pod.name", "io.kubernetes.pod.namespace"
CONTAINER_NAME = "io.kubernetes.container.name"
PAUSE_NAME = "POD"  # No container can have it: their names are in lower case.
ATTEMPT, CRASHES, SANDBOX_ID, IMAGE, MESSAGE_FROM_LOGS = (
    f"dev.wherry.{name}" for name in ("attempt", "crashes", "sandbox", "image", "message-from-logs")
)
SHARED_MEMORY = "/dev/shm"
LOG_LIMITS = {"max-size": "10m", "max-file": "2"}
# Left empty it is private, but for paths around Docker's own folder, where Docker refuses that.
PROPAGATION = {"None": "", "HostToContainer": "rslave", "Bidirectional": "rshared"}


def docker_name(pod: SandboxSpec, container: str, attempt: int = 0) -> str:
    return f"k8s_{container}_{pod.pod}_{pod.namespace}_{pod.uid}_{attempt}"


def pause_config(spec: SandboxSpec, sandbox: str, image: str, oom_score: int) -> Json:
    """For a pod whose containers see each other's processes: that namespace needs a first one."""
    return {
        "Image": image,
        "Entrypoint": ["/pause", "-P"],
        "NetworkDisabled": True,
        "Labels": _labels(spec, PAUSE_NAME),
        "HostConfig": {
            "Annotations": {SANDBOX_ID: sandbox},
            "NetworkMode": "none",
            "CapDrop": ["ALL"],
            "SecurityOpt": ["no-new-privileges", "seccomp=unconfined"],
            "ReadonlyRootfs": True,
            "OomScoreAdj": oom_score,
            "LogConfig": {"Type": "none"},
        },
    }


def container_config(
    spec: ContainerSpec, message_file: str, seccomp: str, least_oom_score: int, descriptors: int
) -> Json:
    """`seccomp` is the text of the container's own profile, if it has one."""
    pod, security, limits = spec.pod, spec.security, spec.limits
    neighbour = docker_name(pod, PAUSE_NAME) if pod.shares_processes else bare(spec.processes_of)
    mounts = list(spec.mounts)
    if not pod.host_ipc and all(each.target != SHARED_MEMORY for each in mounts):
        mounts.append(Mount(f"{spec.sandbox}/shm", SHARED_MEMORY))
    if spec.message_path and all(each.target != spec.message_path for each in mounts):
        mounts.append(Mount(message_file, spec.message_path))
    options = ["no-new-privileges"] if security.no_new_privileges else []
    if security.seccomp != "RuntimeDefault":
        options.append(f"seccomp={seccomp or 'unconfined'}")
    return {
        "Image": spec.image_id,
        "Hostname": "" if pod.host_network else pod.hostname,
        "NetworkDisabled": not pod.host_network,
        "Entrypoint": spec.command or None,
        "Cmd": spec.args or None,
        "Env": [f"{name}={value}" for name, value in spec.env.items()],
        "WorkingDir": spec.working_dir,
        "User": security.user,
        "OpenStdin": spec.stdin,
        "StdinOnce": spec.stdin_once,
        "Tty": spec.tty,
        "Healthcheck": {"Test": ["NONE"]},
        "Labels": _labels(pod, spec.name)
        | {
            ATTEMPT: str(spec.attempt),
            CRASHES: str(spec.crashes),
            SANDBOX_ID: spec.sandbox,
            IMAGE: spec.image,
            MESSAGE_FROM_LOGS: "true" if spec.message_from_logs else "",
        },
        "HostConfig": {
            # The sandbox's namespaces take the place of the empty ones that these ask for.
            "Annotations": {SANDBOX_ID: spec.sandbox},
            "NetworkMode": "host" if pod.host_network else "none",
            "UTSMode": "host" if pod.host_network else "",
            "IpcMode": "host" if pod.host_ipc else "private",
            "PidMode": "host" if pod.host_pid else neighbour and f"container:{neighbour}",
            "Sysctls": pod.sysctls,
            "Mounts": [_mount(each) for each in mounts],
            "GroupAdd": [str(each) for each in security.groups],
            "CapAdd": security.add,
            "CapDrop": security.drop,
            "ReadonlyRootfs": security.read_only_root,
            "SecurityOpt": options,
            **({"MaskedPaths": [], "ReadonlyPaths": []} if security.unmasked else {}),
            **resources(limits),
            "OomScoreAdj": max(limits.oom_score, least_oom_score),
            "Ulimits": [{"Name": "nofile", "Soft": descriptors, "Hard": descriptors}],
            "LogConfig": {"Type": "json-file", "Config": LOG_LIMITS},
        },
    }


def resources(limits: Limits) -> Json:
    """The part of a container's `HostConfig` that can be changed while it runs."""
    return {
        "CpuShares": limits.cpu_shares,
        "CpuQuota": limits.cpu_quota_micros,
        "CpuPeriod": CPU_PERIOD_MICROS if limits.cpu_quota_micros else 0,
        "Memory": limits.memory_bytes,
        "MemorySwap": limits.memory_bytes,  # The two together: so, no swap.
    }


def run_from(details: Object) -> Run | None:
    """None for a container that nobody has tried to start."""
    state, labels = details["State"], details["Config"]["Labels"]
    began, end = started_at(details), None
    if state["Status"] == "created":
        if not state.get("Error"):
            return None
        end = Exit(128, "StartError", began, state["Error"])
    elif not state["Running"]:
        # 137 is any SIGKILL. Only the flag tells that memory was the cause.
        reason = (
            "OOMKilled" if state["OOMKilled"] else "Error" if state["ExitCode"] else "Completed"
        )
        end = Exit(state["ExitCode"], reason, max(parse_time(state["FinishedAt"]), began))
    return Run(
        SCHEME + details["Id"],
        labels[CONTAINER_NAME],
        attempt=int(labels.get(ATTEMPT, 0)),
        crashes=int(labels.get(CRASHES, 0)),
        sandbox=labels.get(SANDBOX_ID, ""),
        image=labels.get(IMAGE, ""),
        image_id=SCHEME + details["Image"],
        started_at=began,
        exit=end,
    )


def started_at(details: Object) -> datetime:
    """Docker gives the year 1 for what has not happened."""
    return max(parse_time(details["State"]["StartedAt"]), parse_time(details["Created"]))


def bare(run: str) -> str:
    return run.removeprefix(SCHEME)


def _labels(pod: SandboxSpec, container: str) -> dict[str, str]:
    return {
        POD_UID: pod.uid,
        POD_NAME: pod.pod,
        POD_NAMESPACE: pod.namespace,
        CONTAINER_NAME: container,
    }


def _mount(mount: Mount) -> Json:
    """As fields, since a path may hold the colon that parts those of Docker's `Binds`."""
    return {
        "Type": "bind",
        "Source": mount.source,
        "Target": mount.target,
        "ReadOnly": mount.read_only,
        "BindOptions": {
            "Propagation": PROPAGATION[mount.propagation],
            "ReadOnlyNonRecursive": mount.read_only,  # As in Kubernetes: a mount below may differ.
        },
    }
