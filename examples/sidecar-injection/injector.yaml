apiVersion: v1
kind: Namespace
metadata:
  name: mesh
---
# It has no caBundle: the injector fills that in when it starts.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: sidecar-injector
webhooks:
  - name: inject.mesh.example.com
    clientConfig:
      service: {namespace: mesh, name: sidecar-injector, path: /inject}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
    namespaceSelector:
      matchLabels: {mesh.example.com/inject: "true"}
      matchExpressions: # Its own pod must not need it in order to start.
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [mesh]}
    failurePolicy: Fail # Better no pod than one that is silently outside the mesh.
    sideEffects: None
    admissionReviewVersions: [v1]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: sidecar-injector, namespace: mesh}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sidecar-injector
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [sidecar-injector]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sidecar-injector
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sidecar-injector}
subjects:
  - {kind: ServiceAccount, name: sidecar-injector, namespace: mesh}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: sidecar-injector, namespace: mesh}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create, get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sidecar-injector, namespace: mesh}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sidecar-injector}
subjects:
  - {kind: ServiceAccount, name: sidecar-injector}
---
apiVersion: v1
kind: Service
metadata: {name: sidecar-injector, namespace: mesh}
spec:
  selector: {app: sidecar-injector}
  ports: [{port: 443, targetPort: 8443}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: sidecar-injector, namespace: mesh}
spec:
  selector:
    matchLabels: {app: sidecar-injector}
  template:
    metadata:
      labels: {app: sidecar-injector}
    spec:
      serviceAccountName: sidecar-injector
      containers:
        - name: injector
          image: wherry/examples:1
          command: [python3, /examples/injector.py]
          env: [{name: PROXY_IMAGE, value: "wherry/examples:1"}]
          readinessProbe:
            tcpSocket: {port: 8443}
