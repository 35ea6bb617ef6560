# Roles that the manifests of operators and monitoring tools expect to find, and bind to.
kind: ClusterRole
metadata: {name: "system:auth-delegator"}
rules:
  - {verbs: [create], apiGroups: [authentication.k8s.io], resources: [tokenreviews]}
  - {verbs: [create], apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews]}
---
kind: Role
metadata: {name: extension-apiserver-authentication-reader, namespace: kube-system}
rules:
  - verbs: [get, list, watch]
    apiGroups: [""]
    resources: [configmaps]
    resourceNames: [extension-apiserver-authentication]
---
kind: ClusterRole
metadata: {name: "system:kubelet-api-admin"}
rules:
  - {verbs: [get, list, watch, proxy], apiGroups: [""], resources: [nodes]}
  - verbs: ["*"]
    apiGroups: [""]
    resources:
      [nodes/configz, nodes/healthz, nodes/log, nodes/metrics, nodes/pods, nodes/proxy, nodes/stats]
---
kind: ClusterRole
metadata: {name: "system:monitoring"}
rules:
  - verbs: [get]
    nonResourceURLs:
      [/healthz, /healthz/*, /livez, /livez/*, /metrics, /metrics/slis, /readyz, /readyz/*]
  - {verbs: [get], apiGroups: [""], resources: [nodes/metrics]}
---
kind: ClusterRoleBinding
metadata: {name: "system:monitoring"}
roleRef: {kind: ClusterRole, name: "system:monitoring"}
subjects: [{kind: Group, name: "system:monitoring"}]
---
kind: ClusterRole
metadata: {name: "system:volume-scheduler"}
rules:
  - verbs: [get, list, watch, patch, update]
    apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
  - {verbs: [get, list, watch], apiGroups: [storage.k8s.io], resources: [storageclasses]}
---
kind: ClusterRole
metadata: {name: "system:persistent-volume-provisioner"}
rules:
  - {verbs: [create, delete, get, list, watch], apiGroups: [""], resources: [persistentvolumes]}
  - {verbs: [get, list, update, watch], apiGroups: [""], resources: [persistentvolumeclaims]}
  - {verbs: [get, list, watch], apiGroups: [storage.k8s.io], resources: [storageclasses]}
  - {verbs: [watch], apiGroups: [""], resources: [events]}
  - {verbs: [create, patch, update], apiGroups: ["", events.k8s.io], resources: [events]}
---
kind: ClusterRole
metadata: {name: "system:node-problem-detector"}
rules:
  - {verbs: [get], apiGroups: [""], resources: [nodes]}
  - {verbs: [patch], apiGroups: [""], resources: [nodes/status]}
  - {verbs: [create, patch, update], apiGroups: ["", events.k8s.io], resources: [events]}
