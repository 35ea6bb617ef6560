# Two copies of kube-scheduler, which elect a leader and place the pods that name `second`.
apiVersion: v1
kind: ServiceAccount
metadata: {name: second, namespace: $namespace}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: second-as-kube-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects: [{kind: ServiceAccount, name: second, namespace: $namespace}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: second-as-volume-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects: [{kind: ServiceAccount, name: second, namespace: $namespace}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: second-reads-authentication, namespace: kube-system}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects: [{kind: ServiceAccount, name: second, namespace: $namespace}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: election, namespace: $namespace}
rules: [{verbs: [get, update], apiGroups: [coordination.k8s.io], resources: [leases]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: election, namespace: $namespace}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: election}
subjects: [{kind: ServiceAccount, name: second}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: second, namespace: $namespace}
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    profiles: [{schedulerName: second}]
    leaderElection: {leaderElect: true, resourceName: second, resourceNamespace: $namespace}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: second, namespace: $namespace}
spec:
  replicas: 2
  selector:
    matchLabels: {app: second}
  template:
    metadata:
      labels: {app: second}
    spec:
      serviceAccountName: second
      containers:
        - name: main
          image: $image
          args: [--config=/settings/config.yaml]
          readinessProbe:
            httpGet: {path: /readyz, port: 10259, scheme: HTTPS}
            periodSeconds: 1
          volumeMounts: [{name: settings, mountPath: /settings}]
      volumes: [{name: settings, configMap: {name: second}}]
