pod:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers: [{name: web, image: "web:1"}]
full pod:
  apiVersion: v1
  kind: Pod
  metadata: {name: full, labels: {app: web}, annotations: {note: hello}}
  spec:
    initContainers:
      - {name: prepare, image: tools, volumeMounts: [{name: data, mountPath: /data}]}
      - {name: proxy, image: "proxy:2", restartPolicy: Always, startupProbe: {grpc: {port: 9000}}}
    containers:
      - name: web
        image: registry.example.com:5000/team/web:1
        ports: [{name: http, containerPort: 80, hostPort: 8080}]
        env:
          - {name: A, value: b}
          - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}}
          - {name: KEY, valueFrom: {secretKeyRef: {name: keys, key: first}}}
        envFrom: [{prefix: APP_, configMapRef: {name: settings}}]
        resources: {limits: {cpu: "1", memory: 1Gi}, requests: {cpu: 100m}}
        livenessProbe: {httpGet: {port: http, httpHeaders: [{name: X-Probe, value: "1"}]}}
        readinessProbe: {tcpSocket: {port: 80}}
        lifecycle: {postStart: {exec: {command: ["true"]}}, preStop: {sleep: {seconds: 5}}}
        volumeMounts:
          - {name: data, mountPath: /data}
          - {name: settings, mountPath: /etc/web, subPath: web, readOnly: true}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
    securityContext: {runAsUser: 1000, sysctls: [{name: net.core.somaxconn, value: "99"}]}
    volumes:
      - {name: data}
      - {name: settings, configMap: {name: settings, items: [{key: a, path: a}]}}
      - {name: logs, hostPath: {path: /var/log}}
      - name: all
        projected:
          sources:
            - secret: {name: keys, items: [{key: a, path: a}]}
            - serviceAccountToken: {path: token}
            - downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}
      - name: scratch
        ephemeral:
          volumeClaimTemplate:
            spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
    dnsConfig: {nameservers: [192.0.2.1], searches: [example.com.], options: [{name: ndots}]}
    hostAliases: [{ip: 192.0.2.2, hostnames: [db]}]
    tolerations: [{key: dedicated, value: web, effect: NoSchedule}]
placed pod:
  apiVersion: v1
  kind: Pod
  metadata: {name: placed, labels: {app: web, release: r1}}
  spec:
    containers: [{name: web, image: "web:1", resources: {requests: {cpu: 100m}}}]
    resources: {limits: {cpu: "1", memory: 1Gi}}
    schedulingGates: [{name: example.com/quota}]
    nodeSelector: {disk: fast}
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            - matchExpressions: [{key: zone, operator: In, values: [a]}]
              matchFields: [{key: metadata.name, operator: NotIn, values: [node-1]}]
        preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 1, preference: {matchExpressions: [{key: cores, operator: Gt, values: ["4"]}]}}
      podAntiAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 10
            podAffinityTerm:
              topologyKey: zone
              labelSelector: {matchLabels: {app: web}}
              matchLabelKeys: [release]
    topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: zone
        whenUnsatisfiable: DoNotSchedule
        labelSelector: {matchLabels: {app: web}}
        matchLabelKeys: [release]
pod with foreign volumes:
  apiVersion: v1
  kind: Pod
  metadata: {name: foreign}
  spec:
    containers: [{name: web, image: "web:1"}]
    volumes:
      - {name: a, nfs: {server: files, path: /export}}
      - {name: b, iscsi: {targetPortal: "disks:3260", iqn: "iqn.2020-01.com.example:a", lun: 0}}
      - {name: c, azureDisk: {diskName: a, diskURI: "https://example.com/a.vhd"}}
      - {name: d, csi: {driver: disks.example.com}}
      - {name: e, fc: {targetWWNs: [a], lun: 1}}
      - {name: f, quobyte: {registry: "registry:7861", volume: a}}
      - {name: g, rbd: {monitors: [a], image: a}}
deployment:
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web}
  spec: &replicated
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec:
        containers: [{name: web, image: "web:1"}]
replica set:
  {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web}, spec: *replicated}
service:
  apiVersion: v1
  kind: Service
  metadata: {name: web}
  spec: {selector: {app: web}, ports: [{name: http, port: 80}]}
load balancer:
  apiVersion: v1
  kind: Service
  metadata: {name: front}
  spec:
    type: LoadBalancer
    externalTrafficPolicy: Local
    selector: {app: web}
    ports: [{name: tcp, port: 53}, {name: udp, port: 53, protocol: UDP}]
headless service:
  {apiVersion: v1, kind: Service, metadata: {name: peers}, spec: {clusterIP: None}}
external name:
  apiVersion: v1
  kind: Service
  metadata: {name: db}
  spec: {type: ExternalName, externalName: db.example.com}
node:
  apiVersion: v1
  kind: Node
  metadata: {name: sample-node}
  spec: {podCIDR: 10.244.9.0/24, taints: [{key: dedicated, effect: NoSchedule}]}
  status: {capacity: {cpu: "2"}, addresses: [{type: InternalIP, address: 192.0.2.9}]}
namespace:
  {apiVersion: v1, kind: Namespace, metadata: {name: sample-namespace}, spec: {}}
config map:
  {apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {app: b}}
secret:
  {apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {app: b}}
service account:
  {apiVersion: v1, kind: ServiceAccount, metadata: {name: web}, secrets: [{name: a}]}
lease:
  {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: web}, spec: {}}
event:
  apiVersion: v1
  kind: Event
  metadata: {name: web.1}
  involvedObject: {kind: Pod, namespace: default, name: web}
  reason: Started
new event:
  apiVersion: events.k8s.io/v1
  kind: Event
  metadata: {name: web.2}
  regarding: {kind: Pod, namespace: default, name: web}
  eventTime: "2020-01-01T00:00:00.000000Z"
  type: Normal
  reason: Started
  action: Start
  note: It runs.
  reportingController: example.com/starter
  reportingInstance: one
