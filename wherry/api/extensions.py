"""What Wherry adds to Kubernetes' wire protocol and its well-known names.

Other clients need none of it, and other servers ignore the headers.
"""

# Request: `NAMESPACE/LEASE@TERM`. The write happens only if nobody has won that Lease since.
TERM_HEADER = "wherry-term"
# Request: `RESOURCE/NAMESPACE/NAME@VERSION`. The write happens only if that object is unchanged.
UNCHANGED_HEADER = "wherry-if-unchanged"
# Request: the control loop, within its program, that makes this write. Traces show it.
LOOP_HEADER = "wherry-loop"
# Reply to a write: a cache of the resource that has reached this revision reflects the write.
REVISION_HEADER = "wherry-revision"

SIMULATED_LABEL = "wherry.dev/simulated"  # "true" on a Node whose pods are only pretended.
SIMULATORS_GROUP = "wherry:simulators"  # May act for every such Node.
CONTROLLERS_USER, SCHEDULER_USER = "system:kube-controller-manager", "system:kube-scheduler"
PROXIES_GROUP = "wherry:proxies"  # Each node's proxy, which reads more widely than its kubelet.
JOINED_GROUP = "wherry:joined-nodes"  # The kubelets of other machines than the cluster's.
NODE_LEASE_NAMESPACE = "kube-node-lease"


def kubelet_host_name(node: str) -> str:
    """The name in a kubelet's certificate. Addresses change, and no node may pose as another."""
    return f"{node}.nodes.wherry.internal"
