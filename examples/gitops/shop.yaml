# What a team puts in its namespace: where its manifests are, and what they may do there.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gitops
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gitops
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects:
  - {kind: ServiceAccount, name: gitops}
---
apiVersion: example.com/v1
kind: GitSync
metadata:
  name: shop
spec:
  repository: git://git.gitops/shop.git
  branch: main
  folder: deploy
  intervalSeconds: 2
