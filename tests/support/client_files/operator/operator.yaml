apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: greetings.kopf.wherry.test}
spec:
  group: kopf.wherry.test
  scope: Namespaced
  names: {kind: Greeting, plural: greetings}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [to]
              properties:
                to: {type: string}
                word: {type: string, default: Hello}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: greeter}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: greeter}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: greeter}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: greeter}
subjects: [{kind: ServiceAccount, name: greeter, namespace: $namespace}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: greeter}
rules:
  - apiGroups: [kopf.wherry.test]
    resources: [greetings, greetings/status]
    verbs: [list, watch, patch]
  - {apiGroups: [""], resources: [configmaps], verbs: [create, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: greeter}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: greeter}
subjects: [{kind: ServiceAccount, name: greeter}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: handlers}
data: {handlers.py: $handlers}
---
apiVersion: v1
kind: Pod
metadata: {name: greeter}
spec:
  serviceAccountName: greeter
  securityContext: {runAsUser: 65534}
  containers:
    - name: main
      image: $image
      args: [-m, kopf, run, --standalone, --namespace=$namespace, /operator/handlers.py]
      env: [{name: POD_ID, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
      volumeMounts: [{name: handlers, mountPath: /operator}]
  volumes: [{name: handlers, configMap: {name: handlers}}]
