apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gitsyncs.example.com
spec:
  group: example.com
  names: {kind: GitSync, plural: gitsyncs}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [repository]
              properties:
                repository: {type: string, maxLength: 1000, pattern: '^(git|https?)://[!-~]+$'}
                branch: {type: string, maxLength: 250, default: main}
                folder: {type: string, maxLength: 1000, default: .}
                intervalSeconds: {type: integer, minimum: 1, maximum: 86400, default: 30}
            status:
              type: object
              properties:
                revision: {type: string, description: The last commit that was applied whole.}
                inventory:
                  type: array
                  items: {type: object, additionalProperties: {type: string}}
                conditions:
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: v1
kind: Namespace
metadata:
  name: gitops
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: operator, namespace: gitops}
---
# In its own name the operator can neither read nor write what it applies. It does that as the
# account `gitops` of the GitSync's namespace, and may act as no other.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gitops-operator
rules:
  - {apiGroups: [example.com], resources: [gitsyncs], verbs: [list, watch]}
  - {apiGroups: [example.com], resources: [gitsyncs/status], verbs: [patch]}
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: [gitops], verbs: [impersonate]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gitops-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gitops-operator}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: gitops}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator, namespace: gitops}
spec:
  strategy: {type: Recreate} # Two at once might apply different commits.
  selector:
    matchLabels: {app: operator}
  template:
    metadata:
      labels: {app: operator}
    spec:
      serviceAccountName: operator
      shareProcessNamespace: true # So that the pod's first process reaps what git leaves behind.
      containers:
        - name: operator
          image: wherry/examples:1
          command: [python3, /examples/gitops.py]
