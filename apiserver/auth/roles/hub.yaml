# The hub checks that a joining node's name is free, says when it is Ready, and deletes the Node of
# one that leaves. Only a cluster that was started with --listen has a hub.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wherry:hub
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wherry:hub
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wherry:hub}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: wherry:hub}
