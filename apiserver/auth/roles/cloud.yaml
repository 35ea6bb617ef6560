# The cloud controller fences Nodes whose containers are dead, gives Services load balancers, and
# checks that whoever borrows an image is a node with a pod that uses it.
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
    resources: [services]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [services/status]
    verbs: [patch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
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
