# The scheduler binds pods and their claims, preempts pods, and says why a pod must wait.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wherry:scheduler
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get, list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wherry:scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wherry:scheduler}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: system:kube-scheduler}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: system::leader-locking-kube-scheduler
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create] # A create cannot be limited by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kube-scheduler]
    verbs: [get, list, watch, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: system::leader-locking-kube-scheduler
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: system::leader-locking-kube-scheduler
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: system:kube-scheduler}
---
# Kubernetes' own role, which the manifests of a second scheduler bind to.
kind: ClusterRole
metadata: {name: "system:kube-scheduler"}
rules:
  - verbs: &read [get, list, watch]
    apiGroups: [""]
    resources:
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - replicationcontrollers
      - services
  - {verbs: *read, apiGroups: [apps, extensions], resources: [replicasets]}
  - {verbs: *read, apiGroups: [apps], resources: [statefulsets]}
  - {verbs: *read, apiGroups: [policy], resources: [poddisruptionbudgets]}
  - verbs: *read
    apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, volumeattachments]
  - {verbs: *read, apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices]}
  - verbs: [get, list, watch, patch, update]
    apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaims/status]
  - {verbs: [create], apiGroups: [""], resources: [bindings, pods/binding]}
  - {verbs: [delete], apiGroups: [""], resources: [pods]}
  - {verbs: [update], apiGroups: [""], resources: [pods/finalizers]}
  - {verbs: [patch, update], apiGroups: [""], resources: [pods/status]}
  - {verbs: [create, patch, update], apiGroups: ["", events.k8s.io], resources: [events]}
  - {verbs: [create], apiGroups: [coordination.k8s.io], resources: [leases]}
  - verbs: [get, list, watch, update]
    apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kube-scheduler]
  - {verbs: [create], apiGroups: [authentication.k8s.io], resources: [tokenreviews]}
  - {verbs: [create], apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews]}
---
# It binds nobody. It is here so that a stored one loses its subject.
kind: ClusterRoleBinding
metadata: {name: "system:kube-scheduler"}
roleRef: {kind: ClusterRole, name: "system:kube-scheduler"}
subjects: []
