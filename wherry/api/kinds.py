"""The names of kinds: enough to find a kind's objects in the API, and to tell mypy their type."""

from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from . import types
from .objects import Object

T_co = TypeVar("T_co", bound=Object, covariant=True)


@dataclass(frozen=True)
class Kind(Generic[T_co]):
    api_version: str
    name: str
    plural: str
    namespaced: bool = True

    @cached_property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @cached_property
    def version(self) -> str:
        return self.api_version.rpartition("/")[2]

    @cached_property
    def resource(self) -> str:
        """The same for all versions, and used in messages: `pods`, `deployments.apps`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @cached_property
    def root(self) -> str:
        return f"/apis/{self.api_version}" if self.group else f"/api/{self.api_version}"


COMPONENT_STATUSES = Kind[types.ComponentStatus](
    "v1", "ComponentStatus", "componentstatuses", namespaced=False
)
CONFIG_MAPS = Kind[types.ConfigMap]("v1", "ConfigMap", "configmaps")
ENDPOINTS = Kind[types.Endpoints]("v1", "Endpoints", "endpoints")
EVENTS = Kind[types.Event]("v1", "Event", "events")
LIMIT_RANGES = Kind[types.LimitRange]("v1", "LimitRange", "limitranges")
NAMESPACES = Kind[types.Namespace]("v1", "Namespace", "namespaces", namespaced=False)
NODES = Kind[types.Node]("v1", "Node", "nodes", namespaced=False)
PERSISTENT_VOLUMES = Kind[types.PersistentVolume](
    "v1", "PersistentVolume", "persistentvolumes", namespaced=False
)
PERSISTENT_VOLUME_CLAIMS = Kind[types.PersistentVolumeClaim](
    "v1", "PersistentVolumeClaim", "persistentvolumeclaims"
)
PODS = Kind[types.Pod]("v1", "Pod", "pods")
POD_TEMPLATES = Kind[types.PodTemplate]("v1", "PodTemplate", "podtemplates")
REPLICATION_CONTROLLERS = Kind[types.ReplicationController](
    "v1", "ReplicationController", "replicationcontrollers"
)
RESOURCE_QUOTAS = Kind[types.ResourceQuota]("v1", "ResourceQuota", "resourcequotas")
SECRETS = Kind[types.Secret]("v1", "Secret", "secrets")
SERVICES = Kind[types.Service]("v1", "Service", "services")
SERVICE_ACCOUNTS = Kind[types.ServiceAccount]("v1", "ServiceAccount", "serviceaccounts")

MUTATING_WEBHOOK_CONFIGURATIONS = Kind[types.MutatingWebhookConfiguration](
    "admissionregistration.k8s.io/v1",
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
    namespaced=False,
)
VALIDATING_ADMISSION_POLICIES = Kind[types.ValidatingAdmissionPolicy](
    "admissionregistration.k8s.io/v1",
    "ValidatingAdmissionPolicy",
    "validatingadmissionpolicies",
    namespaced=False,
)
VALIDATING_ADMISSION_POLICY_BINDINGS = Kind[types.ValidatingAdmissionPolicyBinding](
    "admissionregistration.k8s.io/v1",
    "ValidatingAdmissionPolicyBinding",
    "validatingadmissionpolicybindings",
    namespaced=False,
)
VALIDATING_WEBHOOK_CONFIGURATIONS = Kind[types.ValidatingWebhookConfiguration](
    "admissionregistration.k8s.io/v1",
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
    namespaced=False,
)

CUSTOM_RESOURCE_DEFINITIONS = Kind[types.CustomResourceDefinition](
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
    namespaced=False,
)

API_SERVICES = Kind[types.APIService](
    "apiregistration.k8s.io/v1", "APIService", "apiservices", namespaced=False
)

CONTROLLER_REVISIONS = Kind[types.ControllerRevision](
    "apps/v1", "ControllerRevision", "controllerrevisions"
)
DAEMON_SETS = Kind[types.DaemonSet]("apps/v1", "DaemonSet", "daemonsets")
DEPLOYMENTS = Kind[types.Deployment]("apps/v1", "Deployment", "deployments")
REPLICA_SETS = Kind[types.ReplicaSet]("apps/v1", "ReplicaSet", "replicasets")
STATEFUL_SETS = Kind[types.StatefulSet]("apps/v1", "StatefulSet", "statefulsets")

SELF_SUBJECT_REVIEWS = Kind[types.SelfSubjectReview](
    "authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", namespaced=False
)
TOKEN_REVIEWS = Kind[types.TokenReview](
    "authentication.k8s.io/v1", "TokenReview", "tokenreviews", namespaced=False
)

LOCAL_SUBJECT_ACCESS_REVIEWS = Kind[types.LocalSubjectAccessReview](
    "authorization.k8s.io/v1", "LocalSubjectAccessReview", "localsubjectaccessreviews"
)
SELF_SUBJECT_ACCESS_REVIEWS = Kind[types.SelfSubjectAccessReview](
    "authorization.k8s.io/v1",
    "SelfSubjectAccessReview",
    "selfsubjectaccessreviews",
    namespaced=False,
)
SELF_SUBJECT_RULES_REVIEWS = Kind[types.SelfSubjectRulesReview](
    "authorization.k8s.io/v1", "SelfSubjectRulesReview", "selfsubjectrulesreviews", namespaced=False
)
SUBJECT_ACCESS_REVIEWS = Kind[types.SubjectAccessReview](
    "authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", namespaced=False
)

HORIZONTAL_POD_AUTOSCALERS = Kind[types.HorizontalPodAutoscaler](
    "autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"
)
HORIZONTAL_POD_AUTOSCALERS_V1 = Kind[types.AutoscalingV1HorizontalPodAutoscaler](
    "autoscaling/v1", "HorizontalPodAutoscaler", "horizontalpodautoscalers"
)

CRON_JOBS = Kind[types.CronJob]("batch/v1", "CronJob", "cronjobs")
JOBS = Kind[types.Job]("batch/v1", "Job", "jobs")

CERTIFICATE_SIGNING_REQUESTS = Kind[types.CertificateSigningRequest](
    "certificates.k8s.io/v1",
    "CertificateSigningRequest",
    "certificatesigningrequests",
    namespaced=False,
)

LEASES = Kind[types.Lease]("coordination.k8s.io/v1", "Lease", "leases")

ENDPOINT_SLICES = Kind[types.EndpointSlice](
    "discovery.k8s.io/v1", "EndpointSlice", "endpointslices"
)

FLOW_SCHEMAS = Kind[types.FlowSchema](
    "flowcontrol.apiserver.k8s.io/v1", "FlowSchema", "flowschemas", namespaced=False
)
PRIORITY_LEVEL_CONFIGURATIONS = Kind[types.PriorityLevelConfiguration](
    "flowcontrol.apiserver.k8s.io/v1",
    "PriorityLevelConfiguration",
    "prioritylevelconfigurations",
    namespaced=False,
)

INGRESSES = Kind[types.Ingress]("networking.k8s.io/v1", "Ingress", "ingresses")
INGRESS_CLASSES = Kind[types.IngressClass](
    "networking.k8s.io/v1", "IngressClass", "ingressclasses", namespaced=False
)
IP_ADDRESSES = Kind[types.IPAddress](
    "networking.k8s.io/v1", "IPAddress", "ipaddresses", namespaced=False
)
NETWORK_POLICIES = Kind[types.NetworkPolicy](
    "networking.k8s.io/v1", "NetworkPolicy", "networkpolicies"
)
SERVICE_CIDRS = Kind[types.ServiceCIDR](
    "networking.k8s.io/v1", "ServiceCIDR", "servicecidrs", namespaced=False
)

RUNTIME_CLASSES = Kind[types.RuntimeClass](
    "node.k8s.io/v1", "RuntimeClass", "runtimeclasses", namespaced=False
)

POD_DISRUPTION_BUDGETS = Kind[types.PodDisruptionBudget](
    "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"
)

CLUSTER_ROLES = Kind[types.ClusterRole](
    "rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", namespaced=False
)
CLUSTER_ROLE_BINDINGS = Kind[types.ClusterRoleBinding](
    "rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", namespaced=False
)
ROLES = Kind[types.Role]("rbac.authorization.k8s.io/v1", "Role", "roles")
ROLE_BINDINGS = Kind[types.RoleBinding](
    "rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings"
)

DEVICE_CLASSES = Kind[types.DeviceClass](
    "resource.k8s.io/v1", "DeviceClass", "deviceclasses", namespaced=False
)
RESOURCE_CLAIMS = Kind[types.ResourceV1ResourceClaim](
    "resource.k8s.io/v1", "ResourceClaim", "resourceclaims"
)
RESOURCE_CLAIM_TEMPLATES = Kind[types.ResourceClaimTemplate](
    "resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates"
)
RESOURCE_SLICES = Kind[types.ResourceSlice](
    "resource.k8s.io/v1", "ResourceSlice", "resourceslices", namespaced=False
)

PRIORITY_CLASSES = Kind[types.PriorityClass](
    "scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False
)

CSI_DRIVERS = Kind[types.CSIDriver](
    "storage.k8s.io/v1", "CSIDriver", "csidrivers", namespaced=False
)
CSI_NODES = Kind[types.CSINode]("storage.k8s.io/v1", "CSINode", "csinodes", namespaced=False)
CSI_STORAGE_CAPACITIES = Kind[types.CSIStorageCapacity](
    "storage.k8s.io/v1", "CSIStorageCapacity", "csistoragecapacities"
)
STORAGE_CLASSES = Kind[types.StorageClass](
    "storage.k8s.io/v1", "StorageClass", "storageclasses", namespaced=False
)
VOLUME_ATTACHMENTS = Kind[types.VolumeAttachment](
    "storage.k8s.io/v1", "VolumeAttachment", "volumeattachments", namespaced=False
)
VOLUME_ATTRIBUTES_CLASSES = Kind[types.VolumeAttributesClass](
    "storage.k8s.io/v1", "VolumeAttributesClass", "volumeattributesclasses", namespaced=False
)
