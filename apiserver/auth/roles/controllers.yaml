# The controller manager. All of its loops share one identity.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: system:kube-controller-manager
rules:
  # Garbage collection and the emptying of namespaces cover every kind, present and future.
  # The loops that look after nodes need no more than this.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch, patch, delete, deletecollection]
  - apiGroups: [""]
    resources: [configmaps, events, pods, serviceaccounts, serviceaccounts/token]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kube-root-ca.crt]
    verbs: [update]
  - apiGroups: [""]
    resources: [namespaces/finalize, namespaces/status]
    verbs: [update]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [create]
  - apiGroups: [apps]
    resources: [deployments/status, replicasets/status]
    verbs: [update]
  # An aggregated role gathers rights that we do not hold ourselves.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    verbs: [escalate]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests/status]
    verbs: [update]
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames:
      - kubernetes.io/kube-apiserver-client
      - kubernetes.io/kube-apiserver-client-kubelet
      - kubernetes.io/kubelet-serving
    verbs: [sign]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: system:kube-controller-manager
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:kube-controller-manager
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: system:kube-controller-manager
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: system:kube-controller-manager:leader
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kube-controller-manager]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: system:kube-controller-manager:leader
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: system:kube-controller-manager:leader
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: system:kube-controller-manager
