# The roles to give to people. `view`, `edit` and `admin` list no rules: the controller manager
# gathers into each the roles that carry its label, and each carries the label of the next.
kind: ClusterRole
metadata: {name: cluster-admin}
rules:
  - {verbs: ["*"], apiGroups: ["*"], resources: ["*"]}
  - {verbs: ["*"], nonResourceURLs: ["*"]}
---
kind: ClusterRoleBinding
metadata: {name: cluster-admin}
roleRef: {kind: ClusterRole, name: cluster-admin}
subjects: [{kind: Group, name: "system:masters"}]
---
kind: ClusterRole
metadata:
  name: view
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
aggregationRule:
  clusterRoleSelectors: [matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}]
---
kind: ClusterRole
metadata:
  name: edit
  labels: {rbac.authorization.k8s.io/aggregate-to-admin: "true"}
aggregationRule:
  clusterRoleSelectors: [matchLabels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}]
---
kind: ClusterRole
metadata: {name: admin}
aggregationRule:
  clusterRoleSelectors: [matchLabels: {rbac.authorization.k8s.io/aggregate-to-admin: "true"}]
---
# No Secrets: they hold tokens, and so the rights of others.
kind: ClusterRole
metadata:
  name: system:aggregate-to-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - verbs: &read [get, list, watch]
    apiGroups: [""]
    resources:
      [bindings, configmaps, endpoints, events, limitranges, namespaces, namespaces/status,
       persistentvolumeclaims, persistentvolumeclaims/status, pods, pods/log, pods/status,
       podtemplates, replicationcontrollers, replicationcontrollers/scale,
       replicationcontrollers/status, resourcequotas, resourcequotas/status, serviceaccounts,
       services, services/status]
  - verbs: *read
    apiGroups: [apps]
    resources:
      [controllerrevisions, daemonsets, daemonsets/status, deployments, deployments/scale,
       deployments/status, replicasets, replicasets/scale, replicasets/status, statefulsets,
       statefulsets/scale, statefulsets/status]
  - verbs: *read
    apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers, horizontalpodautoscalers/status]
  - {verbs: *read, apiGroups: [batch], resources: [cronjobs, cronjobs/status, jobs, jobs/status]}
  - {verbs: *read, apiGroups: [discovery.k8s.io], resources: [endpointslices]}
  - verbs: *read
    apiGroups: [networking.k8s.io]
    resources: [ingresses, ingresses/status, networkpolicies]
  - verbs: *read
    apiGroups: [policy]
    resources: [poddisruptionbudgets, poddisruptionbudgets/status]
  - verbs: *read
    apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaims/status, resourceclaimtemplates]
  # Nothing serves this group, but charts still list it in their Roles, and whoever installs one
  # must hold all that it grants.
  - verbs: *read
    apiGroups: [extensions]
    resources:
      [daemonsets, daemonsets/status, deployments, deployments/scale, deployments/status,
       ingresses, ingresses/status, networkpolicies, replicasets, replicasets/scale,
       replicasets/status, replicationcontrollers/scale]
---
# No writes to endpoints: they could send a Service's traffic into another namespace.
kind: ClusterRole
metadata:
  name: system:aggregate-to-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  - verbs: &all [create, delete, deletecollection, get, list, patch, update, watch]
    apiGroups: [""]
    resources: [pods/attach, pods/exec, pods/portforward, pods/proxy, secrets, services/proxy]
  - {verbs: *all, apiGroups: [coordination.k8s.io], resources: [leases]}
  - {verbs: [create], apiGroups: [""], resources: [pods/eviction, serviceaccounts/token]}
  - {verbs: [impersonate], apiGroups: [""], resources: [serviceaccounts]}
  - verbs: &write [create, delete, deletecollection, patch, update]
    apiGroups: [""]
    resources:
      [configmaps, events, persistentvolumeclaims, pods, podtemplates, replicationcontrollers,
       replicationcontrollers/scale, serviceaccounts, services]
  - verbs: *write
    apiGroups: [apps]
    resources:
      [daemonsets, deployments, deployments/rollback, deployments/scale, replicasets,
       replicasets/scale, statefulsets, statefulsets/scale]
  - {verbs: *write, apiGroups: [autoscaling], resources: [horizontalpodautoscalers]}
  - {verbs: *write, apiGroups: [batch], resources: [cronjobs, jobs]}
  - {verbs: *write, apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies]}
  - {verbs: *write, apiGroups: [policy], resources: [poddisruptionbudgets]}
  - verbs: *write
    apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaimtemplates]
  - verbs: *write
    apiGroups: [extensions]
    resources:
      [daemonsets, deployments, deployments/rollback, deployments/scale, ingresses,
       networkpolicies, replicasets, replicasets/scale, replicationcontrollers/scale]
---
kind: ClusterRole
metadata:
  name: system:aggregate-to-admin
  labels: {rbac.authorization.k8s.io/aggregate-to-admin: "true"}
rules:
  - verbs: [create, delete, deletecollection, get, list, patch, update, watch]
    apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings, roles]
  - {verbs: [create], apiGroups: [authorization.k8s.io], resources: [localsubjectaccessreviews]}
