"""A new node takes no pods until it is Ready, and a pod sits out five minutes of its silence."""

from wherry.api.kinds import NODES, PODS
from wherry.rules.taints import NOT_READY, UNREACHABLE

from .step import Change, step


@step("CREATE", kinds=[NODES])
async def taint_new_node(change: Change) -> None:
    taints = change.new["spec"].setdefault("taints", [])
    if not any((taint["key"], taint["effect"]) == (NOT_READY, "NoSchedule") for taint in taints):
        taints.append({"key": NOT_READY, "effect": "NoSchedule"})


@step("CREATE", "UPDATE", kinds=[PODS])
async def tolerate_brief_outages(change: Change) -> None:
    tolerations = change.new["spec"].setdefault("tolerations", [])
    covered = {e.get("key", "") for e in tolerations if e.get("effect", "") in ("", "NoExecute")}
    tolerations += [
        {
            "key": key,
            "operator": "Exists",
            "effect": "NoExecute",
            "tolerationSeconds": change.call.server.settings.toleration_seconds,
        }
        for key in (NOT_READY, UNREACHABLE)
        if key not in covered and "" not in covered
    ]
