apiVersion: v1
kind: Namespace
metadata: {name: monitoring}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: prometheus, namespace: monitoring}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: prometheus}
rules:
  - {verbs: [list, watch], apiGroups: [""], resources: [endpoints, nodes, pods, services]}
  - {verbs: [get], apiGroups: [""], resources: [nodes/metrics]} # The kubelets.
  - {verbs: [get], nonResourceURLs: [/metrics]} # All other components.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: prometheus}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: prometheus}
subjects: [{kind: ServiceAccount, name: prometheus, namespace: monitoring}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: prometheus, namespace: monitoring}
data:
  prometheus.yml: |
    global: {scrape_interval: 5s}
    scrape_configs:
      - job_name: apiserver
        scheme: https
        authorization: &token
          credentials_file: /var/run/secrets/kubernetes.io/serviceaccount/token
        tls_config:
          ca_file: &authority /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
          server_name: kubernetes
        kubernetes_sd_configs: [{role: endpoints, namespaces: {names: [default]}}]
        relabel_configs:
          - {action: keep, source_labels: [__meta_kubernetes_endpoints_name], regex: kubernetes}

      # These are no pods. Each keeps an Endpoints object in kube-system, such as scheduler-1.
      - job_name: kube-controller-manager
        scheme: https
        authorization: *token
        tls_config: {ca_file: *authority, server_name: controllers.wherry.internal}
        kubernetes_sd_configs: &system [{role: endpoints, namespaces: {names: [kube-system]}}]
        relabel_configs:
          - {action: keep, source_labels: [__meta_kubernetes_endpoints_name], regex: controllers-\d+}

      - job_name: kube-scheduler
        scheme: https
        authorization: *token
        tls_config: {ca_file: *authority, server_name: scheduler.wherry.internal}
        kubernetes_sd_configs: *system
        relabel_configs:
          - {action: keep, source_labels: [__meta_kubernetes_endpoints_name], regex: scheduler-\d+}

      - job_name: wherry-cloud
        scheme: https
        authorization: *token
        tls_config: {ca_file: *authority, server_name: cloud.wherry.internal}
        kubernetes_sd_configs: *system
        relabel_configs:
          - {action: keep, source_labels: [__meta_kubernetes_endpoints_name], regex: cloud-\d+}

      # A node's certificate is for NAME.nodes.wherry.internal, and Prometheus can expect only one
      # name for a whole job. Simulated nodes share one process and have no proxy.
      - job_name: kubelet
        scheme: https
        authorization: *token
        tls_config: &unchecked {insecure_skip_verify: true}
        kubernetes_sd_configs: [{role: node}]
        relabel_configs:
          - &real
            action: drop
            source_labels: [__meta_kubernetes_node_label_wherry_dev_simulated]
            regex: "true"
          - &named {source_labels: [__meta_kubernetes_node_name], target_label: node}

      - job_name: cadvisor
        scheme: https
        metrics_path: /metrics/cadvisor
        authorization: *token
        tls_config: *unchecked
        kubernetes_sd_configs: [{role: node}]
        relabel_configs: [*real, *named]

      - job_name: kube-proxy
        scheme: https
        authorization: *token
        tls_config: *unchecked
        kubernetes_sd_configs: [{role: node}]
        relabel_configs:
          - *real
          - *named
          - source_labels: [__meta_kubernetes_node_address_InternalIP]
            replacement: $1:10249
            target_label: __address__

      - job_name: pods
        kubernetes_sd_configs: [{role: pod}]
        relabel_configs:
          - action: keep
            source_labels:
              [__meta_kubernetes_pod_annotation_prometheus_io_scrape, __meta_kubernetes_pod_phase]
            regex: true;Running
          - source_labels: [__meta_kubernetes_pod_annotation_prometheus_io_scheme]
            regex: (https?)
            target_label: __scheme__
          - source_labels: [__meta_kubernetes_pod_annotation_prometheus_io_path]
            regex: (.+)
            target_label: __metrics_path__
          - source_labels:
              [__meta_kubernetes_pod_ip, __meta_kubernetes_pod_annotation_prometheus_io_port]
            regex: (.+);(\d+)
            replacement: $1:$2
            target_label: __address__
          - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
          - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: prometheus, namespace: monitoring}
spec:
  selector:
    matchLabels: {app: prometheus}
  template:
    metadata:
      labels: {app: prometheus}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      serviceAccountName: prometheus
      containers:
        - name: prometheus
          image: wherry/prometheus:1
          args:
            - --config.file=/etc/prometheus/prometheus.yml
            - --storage.tsdb.path=/data
            - --storage.tsdb.retention.time=1d
          ports: [{name: web, containerPort: 9090}]
          readinessProbe:
            httpGet: {path: /-/ready, port: web}
            periodSeconds: 1
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {cpu: "1", memory: 1Gi}
          volumeMounts:
            - {name: config, mountPath: /etc/prometheus}
            - {name: data, mountPath: /data}
      volumes:
        - {name: config, configMap: {name: prometheus}}
        - {name: data, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: prometheus, namespace: monitoring}
spec:
  selector: {app: prometheus}
  ports: [{name: web, port: 9090, targetPort: web}]
