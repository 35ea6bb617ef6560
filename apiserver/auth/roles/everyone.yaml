# What a caller may do with no binding of their own.
kind: ClusterRole
metadata: {name: "system:public-info-viewer"}
rules:
  - {verbs: [get], nonResourceURLs: [/healthz, /livez, /readyz, /version, /version/]}
---
kind: ClusterRoleBinding
metadata: {name: "system:public-info-viewer"}
roleRef: {kind: ClusterRole, name: "system:public-info-viewer"}
subjects:
  - {kind: Group, name: "system:authenticated"}
  - {kind: Group, name: "system:unauthenticated"}
---
kind: ClusterRole
metadata: {name: "system:discovery"}
rules:
  - verbs: [get]
    nonResourceURLs:
      [/api, /api/*, /apis, /apis/*, /healthz, /livez, /openapi, /openapi/*, /readyz, /version,
       /version/]
---
kind: ClusterRoleBinding
metadata: {name: "system:discovery"}
roleRef: {kind: ClusterRole, name: "system:discovery"}
subjects: [{kind: Group, name: "system:authenticated"}]
---
kind: ClusterRole
metadata: {name: "system:basic-user"}
rules:
  - verbs: [create]
    apiGroups: [authorization.k8s.io]
    resources: [selfsubjectaccessreviews, selfsubjectrulesreviews]
  - {verbs: [create], apiGroups: [authentication.k8s.io], resources: [selfsubjectreviews]}
---
kind: ClusterRoleBinding
metadata: {name: "system:basic-user"}
roleRef: {kind: ClusterRole, name: "system:basic-user"}
subjects: [{kind: Group, name: "system:authenticated"}]
---
# The answer holds only what the caller may list.
kind: ClusterRole
metadata: {name: "wherry:tracer"}
rules:
  - {verbs: [create], apiGroups: [history.wherry.dev], resources: [traces]}
---
kind: ClusterRoleBinding
metadata: {name: "wherry:tracer"}
roleRef: {kind: ClusterRole, name: "wherry:tracer"}
subjects: [{kind: Group, name: "system:authenticated"}]
---
kind: ClusterRole
metadata: {name: "system:service-account-issuer-discovery"}
rules:
  - verbs: [get]
    nonResourceURLs:
      [/.well-known/openid-configuration, /.well-known/openid-configuration/, /openid/v1/jwks,
       /openid/v1/jwks/]
---
kind: ClusterRoleBinding
metadata: {name: "system:service-account-issuer-discovery"}
roleRef: {kind: ClusterRole, name: "system:service-account-issuer-discovery"}
subjects: [{kind: Group, name: "system:serviceaccounts"}]
