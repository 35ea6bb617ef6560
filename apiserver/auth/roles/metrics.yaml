# Whoever may view pods may see what they use.
kind: ClusterRole
metadata:
  name: system:aggregated-metrics-reader
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - {verbs: [get, list, watch], apiGroups: [metrics.k8s.io], resources: [nodes, pods]}
---
# A component asks the API server about each caller of its /metrics.
kind: ClusterRoleBinding
metadata: {name: "wherry:metrics-ports"}
roleRef: {kind: ClusterRole, name: "system:auth-delegator"}
subjects:
  - {kind: User, name: "system:kube-controller-manager"}
  - {kind: User, name: "system:kube-scheduler"}
  - {kind: User, name: "wherry:cloud"}
  - {kind: Group, name: "wherry:proxies"}
---
# An apply names what it creates, so these rights can be limited by name.
kind: ClusterRole
metadata: {name: "wherry:metrics-registration"}
rules:
  - verbs: [create]
    apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1beta1.metrics.k8s.io]
---
kind: ClusterRoleBinding
metadata: {name: "wherry:metrics-registration"}
roleRef: {kind: ClusterRole, name: "wherry:metrics-registration"}
subjects: [{kind: User, name: "system:kube-controller-manager"}]
---
kind: Role
metadata: {name: "wherry:announce-scheduler", namespace: kube-system}
rules:
  - verbs: [create, list, watch, patch]
    apiGroups: [""]
    resources: [endpoints]
    resourceNames: [scheduler-1, scheduler-2]
---
kind: RoleBinding
metadata: {name: "wherry:announce-scheduler", namespace: kube-system}
roleRef: {kind: Role, name: "wherry:announce-scheduler"}
subjects: [{kind: User, name: "system:kube-scheduler"}]
---
kind: Role
metadata: {name: "wherry:announce-cloud", namespace: kube-system}
rules:
  - verbs: [create, list, watch, patch]
    apiGroups: [""]
    resources: [endpoints]
    resourceNames: [cloud-1]
---
kind: RoleBinding
metadata: {name: "wherry:announce-cloud", namespace: kube-system}
roleRef: {kind: Role, name: "wherry:announce-cloud"}
subjects: [{kind: User, name: "wherry:cloud"}]
