# The autoscalers' loops. They read metrics and patch `scale` by the manager's general rights.
kind: ClusterRole
metadata: {name: "system:kube-controller-manager:autoscaling"}
rules:
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers/status], verbs: [update]}
  - {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers/status], verbs: [update]}
  - {apiGroups: [autoscaling.wherry.dev], resources: [usagehistories], verbs: [create, update]}
---
kind: ClusterRoleBinding
metadata: {name: "system:kube-controller-manager:autoscaling"}
roleRef: {kind: ClusterRole, name: "system:kube-controller-manager:autoscaling"}
subjects: [{kind: User, name: "system:kube-controller-manager"}]
---
kind: ClusterRole
metadata:
  name: system:aggregate-to-view:sizing
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - verbs: [get, list, watch]
    apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers, verticalpodautoscalers/status]
  - {verbs: [get, list, watch], apiGroups: [autoscaling.wherry.dev], resources: [usagehistories]}
---
# To delete a history is to begin it afresh.
kind: ClusterRole
metadata:
  name: system:aggregate-to-edit:sizing
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  - verbs: [create, delete, deletecollection, patch, update]
    apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
  - verbs: [delete, deletecollection]
    apiGroups: [autoscaling.wherry.dev]
    resources: [usagehistories]
