# What the loops of StatefulSets, DaemonSets, ReplicationControllers, Jobs and CronJobs need.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: system:kube-controller-manager:workloads
rules:
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create]
  - apiGroups: [""]
    resources: [replicationcontrollers/status]
    verbs: [update]
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [create]
  - apiGroups: [apps]
    resources: [daemonsets/status, statefulsets/status]
    verbs: [update]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create]
  - apiGroups: [batch]
    resources: [cronjobs/status, jobs/status]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: system:kube-controller-manager:workloads
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:kube-controller-manager:workloads
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: system:kube-controller-manager
