# A kubelet reads the claim that a pod names, and that claim's volume. It can list neither.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wherry:node-volumes
rules:
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wherry:node-volumes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "wherry:node-volumes"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
