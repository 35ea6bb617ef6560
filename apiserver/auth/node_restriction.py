"""What a kubelet may write. A node that is taken over must not draw other pods to itself, shed a
taint, or speak for another node. Unlike `nodes.py`, this holds whichever role allowed the write.
"""

from collections.abc import Iterator

from wherry.api.errors import forbidden, not_found
from wherry.api.extensions import NODE_LEASE_NAMESPACE, SIMULATED_LABEL
from wherry.api.kinds import LEASES, NODES, PODS, SERVICE_ACCOUNTS
from wherry.api.objects import Key, Object, dig, labels_of, uid_of

from ..admission.step import Change, step
from ..call import User
from .account_tokens import ISSUER
from .nodes import marks_simulated
from .token_request import WRONG_UID
from .users import is_simulator, node_of

_RESERVED_DOMAINS = ("kubernetes.io", "k8s.io")
_KUBELET_DOMAINS = ("kubelet.kubernetes.io", "node.kubernetes.io")
_KUBELET_LABELS = frozenset(
    [
        *(f"kubernetes.io/{name}" for name in ("arch", "hostname", "os")),
        *(f"beta.kubernetes.io/{name}" for name in ("arch", "instance-type", "os")),
        *(f"topology.kubernetes.io/{name}" for name in ("region", "zone")),
        *(f"failure-domain.beta.kubernetes.io/{name}" for name in ("region", "zone")),
    ]
)


@step("CREATE", "UPDATE", "DELETE", kinds=[NODES], subresources=None)
async def restrict_nodes(change: Change) -> None:
    user = change.call.user
    if node_of(user) or is_simulator(user):
        _refuse_first(change, node_faults(user, change.key.name, change.new, change.old))


@step("CREATE", "UPDATE", "DELETE", kinds=[LEASES])
async def restrict_leases(change: Change) -> None:
    user = change.call.user
    if not (node_of(user) or is_simulator(user)):
        return
    if change.key.namespace != NODE_LEASE_NAMESPACE:
        why = f'can only access leases in the "{NODE_LEASE_NAMESPACE}" system namespace'
        raise forbidden(LEASES, change.key.name, why)
    if not await _acts_for(change, change.key.name):
        why = "can only access node lease with the same name as the requesting node"
        raise forbidden(LEASES, change.key.name, why)


@step("CREATE", "UPDATE", "DELETE", kinds=[PODS], subresources=None)
async def restrict_pods(change: Change) -> None:
    user = change.call.user
    if not (node_of(user) or is_simulator(user)):
        return
    pod: Object | None = change.old
    if (change.operation, change.subresource) == ("CREATE", "eviction"):
        if (pod := await change.call.server.store.lookup(PODS, change.key)) is None:
            raise not_found(PODS, change.key.name)
    elif (change.operation, change.subresource) not in (("UPDATE", "status"), ("DELETE", "")):
        why = f"{_who(user)} can only update the status of a pod, evict it or delete it"
        raise forbidden(PODS, change.key.name, why)
    if not await _acts_for(change, dig(pod, "spec.nodeName", "")):
        why = f"{_who(user)} can only change pods with spec.nodeName set to itself"
        raise forbidden(PODS, change.key.name, why)
    if change.operation == "UPDATE" and labels_of(change.new) != labels_of(change.old):
        # With the right labels, a pod would receive any Service's traffic.
        why = f"{_who(user)} cannot update labels through pod status"
        raise forbidden(PODS, change.key.name, why)


@step("CREATE", kinds=[SERVICE_ACCOUNTS], subresources=["token"])
async def restrict_tokens(change: Change) -> None:
    if not (node := node_of(change.call.user)):
        return
    bound = dig(change.new, "spec.boundObjectRef", {})
    if (bound.get("apiVersion"), bound.get("kind")) != ("v1", "Pod") or not bound.get("name"):
        raise forbidden(change.kind, change.key.name, "node requested token not bound to a pod")
    key = Key(change.key.namespace, bound["name"])
    if (pod := await change.call.server.store.get(PODS, key)) is None:
        raise not_found(PODS, key.name)
    _refuse_first(change, token_faults(node, change.new["spec"], pod))


def node_faults(user: User, name: str, new: Object, old: Object) -> Iterator[str]:
    """`new` is empty for a delete, and `old` for a create."""
    who = _who(user)
    if is_simulator(user):
        if not all(marks_simulated(labels_of(each)) for each in (new, old) if each):
            yield f"{who} can only modify Nodes labelled {SIMULATED_LABEL}=true"
    elif name != node_of(user):
        yield f'{who} is not allowed to modify node "{name}"'
    if not new:
        return
    if old and dig(new, "spec.taints", []) != dig(old, "spec.taints", []):
        yield f"{who} is not allowed to modify taints"
    # Its owner's deletion would have the garbage collector delete the Node, taints and all.
    if dig(new, "metadata.ownerReferences", []) != dig(old, "metadata.ownerReferences", []):
        yield f"{who} is not allowed to modify ownerReferences"
    changed = {key for key, _ in labels_of(new).items() ^ labels_of(old).items()}
    if is_simulator(user):
        changed.discard(SIMULATED_LABEL)
    if restricted := sorted(filter(_is_restricted, changed)):
        what = "modify labels" if old else "set the following labels"
        yield f"{who} is not allowed to {what}: {', '.join(restricted)}"


def token_faults(node: str, spec: Object, pod: Object) -> Iterator[str]:
    if not (uid := spec["boundObjectRef"].get("uid")):
        yield "node requested token with a pod binding without a uid"
    if uid != uid_of(pod):
        yield WRONG_UID.format(uid)
    if dig(pod, "spec.nodeName") != node:
        yield "node requested token bound to a pod scheduled on a different node"
    mounted = {
        source["serviceAccountToken"].get("audience") or ISSUER
        for volume in dig(pod, "spec.volumes", ())
        for source in dig(volume, "projected.sources", ())
        if "serviceAccountToken" in source
    }
    for audience in spec.get("audiences") or [ISSUER]:
        if (audience or ISSUER) not in mounted:
            yield f'audience "{audience}" not found in pod spec volume'


def _is_restricted(label: str) -> bool:
    """Administrators place pods by these, so a node must not choose them for itself."""
    domain = "." + label.rpartition("/")[0]

    def within(domains: tuple[str, ...]) -> bool:
        return any(domain.endswith(f".{each}") for each in domains)

    if label == SIMULATED_LABEL:
        return True
    return within(_RESERVED_DOMAINS) and not (label in _KUBELET_LABELS or within(_KUBELET_DOMAINS))


async def _acts_for(change: Change, node: str) -> bool:
    if node and is_simulator(change.call.user):
        store, key = change.call.server.store, Key("", node)
        if not store.entry(NODES, key):
            await store.sync()  # It may have registered a moment ago.
        return (entry := store.entry(NODES, key)) is not None and marks_simulated(entry.labels)
    return bool(node) and node == node_of(change.call.user)


def _who(user: User) -> str:
    return "a simulator" if is_simulator(user) else f'node "{node_of(user)}"'


def _refuse_first(change: Change, faults: Iterator[str]) -> None:
    if fault := next(faults, None):
        raise forbidden(change.kind, change.key.name, fault)
