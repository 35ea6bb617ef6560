"""Each row damages a valid object, and names the field at fault as Kubernetes 1.34 does."""

import pytest
from support.kind_samples import SAMPLES, edited, sample, stored, written

WEB = "spec.containers[0]"
REQUIRED_TERMS = (
    "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
)
SPREAD = "spec.topologySpreadConstraints[0]"
ROLLING = "spec.strategy.rollingUpdate"
OWNER = {"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "1", "controller": True}
DOCKER = "kubernetes.io/dockerconfigjson"

# The sample, the path changed, its value, some of the message, and the field if it is another.
CREATES = [
    ("pod", "metadata.name", "Web", "a lowercase RFC 1123 subdomain"),
    ("pod", "metadata.generateName", "a_", "a lowercase RFC 1123 subdomain"),
    ("pod", "metadata.labels", {"a/b/c": ""}, "a qualified name must consist"),
    ("pod", "metadata.annotations", {"a": "é" * 140_000}, "more than 262144 bytes"),
    ("pod", "metadata.ownerReferences", [OWNER, OWNER | {"uid": "2"}], "Only one reference"),
    ("pod", "metadata.finalizers", ["mine"], "fully qualified", "metadata.finalizers[0]"),
    ("pod", "spec.containers", [], "Required value"),
    ("pod", f"{WEB}.image", " web", "leading or trailing whitespace"),
    ("pod", f"{WEB}.name", "a.b", "must not contain dots"),
    ("pod", "spec.activeDeadlineSeconds", 0, "between 1 and 2147483647"),
    ("pod", "spec.dnsPolicy", "None", "must provide `dnsConfig`", "spec.dnsConfig"),
    ("pod", "spec.os.name", "plan9", '"linux", "windows"', "spec.os"),
    ("full pod", "spec.initContainers[0].name", "web", "Duplicate value"),
    ("full pod", "spec.initContainers[0].lifecycle", {}, "without restartPolicy=Always"),
    ("full pod", f"{WEB}.ports[0].name", "a--b", "consecutive hyphens"),
    ("full pod", f"{WEB}.ports[0].protocol", "HTTP", '"SCTP", "TCP", "UDP"'),
    ("full pod", f"{WEB}.env[0].name", "A=B", "other than '='"),
    ("full pod", f"{WEB}.env[1].value", "x", "`value` is not empty", f"{WEB}.env[1].valueFrom"),
    ("full pod", f"{WEB}.env[1].valueFrom.fieldRef.fieldPath", "spec.x", "label not supported"),
    ("full pod", f"{WEB}.env[2].valueFrom.resourceFieldRef.divisor", "1Mi", "1m and 1"),
    ("full pod", f"{WEB}.resources.requests", {"cpu": "2"}, "equal to cpu limit of 1"),
    ("full pod", f"{WEB}.resources.requests.cpu", "-1", "0", f"{WEB}.resources.requests[cpu]"),
    ("full pod", f"{WEB}.livenessProbe.tcpSocket", {"port": 1}, "more than 1 handler"),
    ("full pod", f"{WEB}.livenessProbe.successThreshold", 2, "must be 1"),
    ("full pod", f"{WEB}.readinessProbe", {}, "must specify a handler type"),
    ("full pod", f"{WEB}.lifecycle.preStop.sleep", {"seconds": 31}, "GracePeriodSeconds (30)"),
    ("full pod", f"{WEB}.volumeMounts[0].name", "other", "Not found"),
    ("full pod", f"{WEB}.volumeMounts[1].mountPath", "/data", "must be unique"),
    ("full pod", f"{WEB}.volumeMounts[1].subPath", "a/..", "'..'", f"{WEB}.volumeMounts.subPath"),
    ("full pod", f"{WEB}.securityContext.privileged", True, "false", f"{WEB}.securityContext"),
    ("full pod", f"{WEB}.securityContext.procMount", "Unmasked", "`hostUsers` must be false"),
    ("full pod", "spec.securityContext.sysctls[0].name", "a b", "match regex"),
    ("full pod", "spec.volumes[2].secret", {"secretName": "a"}, "more than 1 volume type"),
    ("full pod", "spec.volumes[2].hostPath.path", "/a/../b", "must not contain '..'"),
    ("full pod", "spec.volumes[3].projected.sources[0].secret.items[0].path", "..a", "start"),
    ("full pod", "spec.dnsConfig.nameservers[0]", "dns", "valid IP address"),
    ("full pod", "spec.tolerations[0].operator", "Exists", "value must be empty"),
    ("placed pod", "spec.nodeName", "node-1", "until all schedulingGates have been cleared"),
    ("placed pod", REQUIRED_TERMS, [], "at least one node selector term"),
    ("placed pod", f"{REQUIRED_TERMS}[0].matchFields[0].key", "spec.x", "field selector key"),
    ("placed pod", f"{SPREAD}.maxSkew", 0, "greater than zero"),
    ("placed pod", f"{SPREAD}.labelSelector", None, "not set", f"{SPREAD}.matchLabelKeys"),
    ("pod with foreign volumes", "spec.volumes[0].nfs.path", "export", "absolute path"),
    ("pod with foreign volumes", "spec.volumes[1].iscsi.iqn", "iqn.x", "valid format"),
    ("deployment", "spec.replicas", -1, "greater than or equal to 0"),
    ("deployment", "spec.template.metadata.labels", {"app": "db"}, "does not match template"),
    ("deployment", "spec.selector", {}, "empty selector is invalid"),
    ("deployment", "spec.template.spec.restartPolicy", "Never", 'supported values: "Always"'),
    ("deployment", f"{ROLLING}.maxUnavailable", "101%", "not be greater than 100%"),
    (
        "deployment",
        ROLLING,
        {"maxSurge": 0, "maxUnavailable": "0%"},
        "may not be 0",
        f"{ROLLING}.maxUnavailable",
    ),
    ("deployment", "spec.minReadySeconds", 600, "greater", "spec.progressDeadlineSeconds"),
    ("replica set", "spec.template.spec.activeDeadlineSeconds", 5, "not Supported"),
    ("service", "metadata.name", "1st", "a DNS-1035 label"),
    ("service", "spec.ports", [], "Required value"),
    ("service", "spec.ports[0].targetPort", "80", "at least one letter"),
    ("service", "spec.ports[0].nodePort", 30080, "when `type` is 'ClusterIP'"),
    ("service", "spec.clusterIP", "10.96.0", "valid IP address", "spec.clusterIPs[0]"),
    ("service", "spec.ipFamilyPolicy", "RequireDualStack", "not configured for dual-stack"),
    ("service", "spec.externalTrafficPolicy", "Local", "externally-accessible"),
    ("load balancer", "spec.ports[1].name", None, "Required value"),
    ("load balancer", "spec.clusterIP", "None", "LoadBalancer services", "spec.clusterIPs[0]"),
    ("external name", "spec.externalName", None, "Required value"),
    ("node", "spec.podCIDR", "10.244.9.0", "valid CIDR", "spec.podCIDRs[0]"),
    ("node", "spec.taints[0].effect", "Never", "Unsupported", "metadata.taints[0].effect"),
    ("config map", "data", {"a/b": ""}, "a valid config key", "data[a/b]"),
    ("config map", "binaryData", {"app": "eA=="}, "present in binaryData", "data[app]"),
    ("secret", "stringData.app", "x" * (2**20 + 1), "more than 1048576 bytes", "data"),
    ("secret", "type", DOCKER, "Required value", "data[.dockerconfigjson]"),
    ("lease", "spec.leaseDurationSeconds", 0, "must be greater than 0"),
    ("event", "involvedObject.namespace", "other", "does not match event.namespace"),
    ("new event", "type", "Odd", "has invalid value: Odd"),
    ("new event", "action", None, "Required value"),
]
UPDATES = [
    ("pod", f"{WEB}.command", ["sh"], "may not change fields other than", "spec"),
    ("pod", "spec.nodeName", "node-1", "may not change fields other than", "spec"),
    ("pod", "spec.initContainers", [{"name": "a", "image": "a"}], "add or remove containers"),
    ("full pod", "spec.tolerations", [], "existing toleration can not be modified"),
    ("placed pod", "spec.schedulingGates[0].name", "other", "only deletion is allowed"),
    ("placed pod", "spec.nodeSelector", {"disk": "slow"}, "only additions"),
    (
        "deployment",
        "spec.selector",
        {"matchExpressions": [{"key": "app", "operator": "Exists"}]},
        "immutable",
    ),
    ("load balancer", "spec.healthCheckNodePort", 30001, "field is immutable"),
    ("load balancer", "spec.loadBalancerClass", "example.com/a", "may not change once set"),
    ("node", "spec.podCIDR", "10.244.8.0/24", "may not change podCIDR", "spec.podCIDRs"),
    ("secret", "type", "example.com/other", "field is immutable"),
    ("new event", "reason", "Stopped", "field is immutable"),
]


def check(row, old):
    name, path, value, words, *elsewhere = row
    _, faults = written(edited(old or SAMPLES[name], {path: value}), old)
    assert [fault.field for fault in faults] == (elsewhere or [path])
    assert words in faults[0].message


def title(row):
    return f"{row[0]}: {row[1]}"


@pytest.mark.parametrize("row", CREATES, ids=title)
def test_a_create_is_refused(row):
    check(row, None)


@pytest.mark.parametrize("row", UPDATES, ids=title)
def test_an_update_is_refused(row):
    check(row, stored(SAMPLES[row[0]]))


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("pod", f"{WEB}.image", "web:2"),
        ("pod", "spec.activeDeadlineSeconds", 5),
        ("pod", "spec.tolerations", [{"operator": "Exists"}]),
        ("full pod", f"{WEB}.resources.limits.memory", "1073741824"),
        ("placed pod", "spec.schedulingGates", None),
        ("placed pod", "spec.nodeSelector.zone", "a"),
        ("node", "spec.providerID", "wherry://a/b"),
    ],
)
def test_an_update_is_allowed(name, path, value):
    old = stored(SAMPLES[name])
    assert written(edited(old, {path: value}), old)[1] == []


def test_a_pod_on_the_nodes_network_cannot_map_ports_or_tune_it():
    _, faults = written(sample("full pod", **{"spec.hostNetwork": True}))
    fields = [f"{WEB}.ports[0].hostPort", "spec.securityContext.sysctls[0].name"]
    assert [fault.field for fault in faults] == fields


def test_every_field_at_fault_is_named():
    damage = {"metadata.name": "A", f"{WEB}.image": None, "spec.hostname": "B"}
    assert {fault.field for fault in written(sample("pod", **damage))[1]} == damage.keys()


@pytest.mark.parametrize("name", ["config map", "secret"])
def test_what_is_immutable_stays_so(name):
    old = stored(sample(name, immutable=True))
    _, faults = written(edited(old, {"immutable": False, "data.app": "eA=="}), old)
    assert [fault.field for fault in faults] == ["immutable", "data"]


def test_no_finalizer_is_added_to_what_is_being_deleted():
    dying = {"metadata.deletionTimestamp": "2020-01-01T00:00:00Z"}
    old = stored(sample("lease", **dying, **{"metadata.finalizers": ["a.io/a", "a.io/b"]}))
    assert written(edited(old, {"metadata.finalizers": ["a.io/b"]}), old)[1] == []
    (fault,) = written(edited(old, {"metadata.finalizers": ["a.io/c"]}), old)[1]
    assert fault.message.endswith('found new finalizers []string{"a.io/c"}')


def test_a_fault_does_not_quote_a_secret():
    (fault,) = written(sample("secret", type=DOCKER, stringData={".dockerconfigjson": "hunter2"}))[
        1
    ]
    assert "not valid JSON" in fault.message
    assert "hunter2" not in fault.message


@pytest.mark.parametrize(
    ("name", "status", "field"),
    [
        ("pod", {"podIP": "10.0.0.300"}, "status.podIPs[0]"),
        ("pod", {"qosClass": "Guaranteed"}, "status.qosClass"),
        ("deployment", {"replicas": 1, "updatedReplicas": 2}, "status.updatedReplicas"),
        ("replica set", {"replicas": 1, "availableReplicas": 1}, "status.availableReplicas"),
        ("namespace", {"phase": "Terminating"}, "status.Phase"),
        ("node", {"capacity": {}, "allocatable": {"pods": "1.5"}}, "status.allocatable.pods"),
        ("service", {"loadBalancer": {"ingress": [{}]}}, "status.loadBalancer.ingress"),
    ],
)
def test_a_status_is_refused(name, status, field):
    old = stored(SAMPLES[name])
    assert [fault.field for fault in written(old | {"status": status}, old, "status")[1]] == [field]


@pytest.mark.parametrize(
    ("policy", "exit_code", "may_run_again"),
    [("Always", 0, True), ("OnFailure", 1, True), ("OnFailure", 0, False), ("Never", 1, False)],
)
def test_an_ended_container_runs_again_only_by_its_policy(policy, exit_code, may_run_again):
    def report(pod, **state):
        return edited(pod, {"status.containerStatuses": [{"name": "web", "state": state}]})

    pod = stored(sample("pod", **{"spec.restartPolicy": policy}))
    ended = stored(report(pod, terminated={"exitCode": exit_code}), pod, part="status")
    assert (written(report(ended, running={}), ended, "status")[1] == []) == may_run_again
