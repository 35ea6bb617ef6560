# Traefik as an ingress controller, with the rights that its Ingress provider asks for.
apiVersion: v1
kind: ServiceAccount
metadata: {name: traefik}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: traefik}
rules:
  - verbs: [get, list, watch]
    apiGroups: [""]
    resources: [configmaps, namespaces, nodes, secrets, services]
  - {verbs: [list, watch], apiGroups: [discovery.k8s.io], resources: [endpointslices]}
  - verbs: [get, list, watch]
    apiGroups: [networking.k8s.io]
    resources: [ingressclasses, ingresses]
  - {verbs: [update], apiGroups: [networking.k8s.io], resources: [ingresses/status]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: traefik}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: traefik}
subjects: [{kind: ServiceAccount, name: traefik, namespace: $namespace}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: traefik}
spec: {controller: traefik.io/ingress-controller}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: traefik}
spec:
  selector:
    matchLabels: {app: traefik}
  template:
    metadata:
      labels: {app: traefik}
    spec:
      serviceAccountName: traefik
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: traefik
          image: $image
          args:
            - --entrypoints.web.address=:8000
            - --global.checknewversion=false
            - --log.level=INFO
            - --log.format=json
            - --ping
            - --providers.kubernetesingress.ingressendpoint.publishedservice=$namespace/traefik
          ports:
            - {name: web, containerPort: 8000}
            - {name: traefik, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /ping, port: traefik}
            periodSeconds: 1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
---
apiVersion: v1
kind: Service
metadata: {name: traefik}
spec:
  type: LoadBalancer
  selector: {app: traefik}
  ports: [{name: web, port: $port, targetPort: web}]
