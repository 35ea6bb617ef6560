"""How far a rollout has come, in kubectl's words for each kind of workload."""

from collections import defaultdict
from typing import cast

from wherry.api.objects import Object, condition, dig, name_of
from wherry.api.types import Deployment
from wherry.failure import Failure
from wherry.rules import rollouts

Progress = tuple[str, bool]  # What to tell the user, and whether the rollout is done.


def progress(workload: Object, revision: int = 0) -> Progress:
    noun, report = _BY_KIND[workload["kind"]]
    status = defaultdict(int, workload.get("status", {}))
    if dig(workload, "spec.updateStrategy.type") == "OnDelete":
        raise Failure("rollout status is only available for RollingUpdate strategy type")
    if status["observedGeneration"] < workload["metadata"]["generation"]:
        return f"Waiting for {noun} spec update to be observed...", False
    if revision and workload["kind"] != "Deployment":
        raise Failure("--revision can only be checked for a Deployment")
    if revision and revision != (running := rollouts.revision_of(cast(Deployment, workload))):
        raise Failure(
            f"desired revision ({revision}) is different from the running revision ({running})"
        )
    return report(workload, status)


def _of_deployment(deployment: Object, status: Object) -> Progress:
    name, wanted = name_of(deployment), deployment["spec"]["replicas"]
    updated, available = status["updatedReplicas"], status["availableReplicas"]
    if condition(deployment, "Progressing").get("reason") == "ProgressDeadlineExceeded":
        raise Failure(f'deployment "{name}" exceeded its progress deadline')
    if updated < wanted:
        lack = f"{updated} out of {wanted} new replicas have been updated"
    elif status["replicas"] > updated:
        lack = f"{status['replicas'] - updated} old replicas are pending termination"
    elif available < updated:
        lack = f"{available} of {updated} updated replicas are available"
    else:
        return f'deployment "{name}" successfully rolled out', True
    return f'Waiting for deployment "{name}" rollout to finish: {lack}...', False


def _of_daemon_set(daemon_set: Object, status: Object) -> Progress:
    name, wanted = name_of(daemon_set), status["desiredNumberScheduled"]
    if (updated := status["updatedNumberScheduled"]) < wanted:
        lack = f"{updated} out of {wanted} new pods have been updated"
    elif (available := status["numberAvailable"]) < wanted:
        lack = f"{available} of {wanted} updated pods are available"
    else:
        return f'daemon set "{name}" successfully rolled out', True
    return f'Waiting for daemon set "{name}" rollout to finish: {lack}...', False


def _of_stateful_set(stateful_set: Object, status: Object) -> Progress:
    wanted, updated = stateful_set["spec"]["replicas"], status["updatedReplicas"]
    if status["readyReplicas"] < wanted:
        return f"Waiting for {wanted - status['readyReplicas']} pods to be ready...", False
    if rolling := dig(stateful_set, "spec.updateStrategy.rollingUpdate"):
        if updated < (due := wanted - rolling.get("partition", 0)):
            lack = f"{updated} out of {due} new pods have been updated"
            return f"Waiting for partitioned roll out to finish: {lack}...", False
        return f"partitioned roll out complete: {updated} new pods have been updated...", True
    pods = f"pods at revision {status['updateRevision'] or ''}..."
    if status["updateRevision"] != status["currentRevision"]:
        return f"waiting for statefulset rolling update to complete {updated} {pods}", False
    return f"statefulset rolling update complete {status['currentReplicas']} {pods}", True


_BY_KIND = {
    "Deployment": ("deployment", _of_deployment),
    "DaemonSet": ("daemon set", _of_daemon_set),
    "StatefulSet": ("statefulset", _of_stateful_set),
}
