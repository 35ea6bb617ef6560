# The loops that keep the accounts of quotas and disruption budgets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: system:kube-controller-manager:teams
rules:
  - {apiGroups: [""], resources: [resourcequotas/status], verbs: [update]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: system:kube-controller-manager:teams
roleRef: {kind: ClusterRole, name: "system:kube-controller-manager:teams"}
subjects: [{kind: User, name: "system:kube-controller-manager"}]
