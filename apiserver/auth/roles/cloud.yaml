# The cloud controller fences Nodes whose containers are dead, and waits for their pods to go.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wherry:cloud
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wherry:cloud
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wherry:cloud}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: wherry:cloud}
