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
