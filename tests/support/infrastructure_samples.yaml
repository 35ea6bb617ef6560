RuntimeClass:
  apiVersion: node.k8s.io/v1
  handler: kata
  overhead: {podFixed: {cpu: 250m, memory: 120Mi}}
  scheduling:
    nodeSelector: {sandbox: kata}
    tolerations: [{key: sandbox, operator: Exists, effect: NoSchedule}]
CSIDriver:
  apiVersion: storage.k8s.io/v1
  spec:
    tokenRequests: [{audience: vault, expirationSeconds: 3600}]
CSINode:
  apiVersion: storage.k8s.io/v1
  spec:
    drivers: [{name: disks.example.com, nodeID: n1, topologyKeys: [zone], allocatable: {count: 8}}]
CSIStorageCapacity:
  apiVersion: storage.k8s.io/v1
  storageClassName: fast
  capacity: 10Gi
  nodeTopology: {matchLabels: {zone: a}}
VolumeAttachment:
  apiVersion: storage.k8s.io/v1
  spec: {attacher: disks.example.com, nodeName: node-1, source: {persistentVolumeName: data}}
VolumeAttributesClass:
  apiVersion: storage.k8s.io/v1
  driverName: disks.example.com
  parameters: {iops: "3000"}
ServiceCIDR:
  apiVersion: networking.k8s.io/v1
  spec: {cidrs: [10.200.0.0/24]}
IPAddress:
  apiVersion: networking.k8s.io/v1
  metadata: {name: 192.0.2.7}
  spec:
    parentRef: {group: example.com, resource: gateways, namespace: shop, name: door}
FlowSchema:
  apiVersion: flowcontrol.apiserver.k8s.io/v1
  spec:
    priorityLevelConfiguration: {name: low}
    distinguisherMethod: {type: ByUser}
    rules:
      - subjects:
          - {kind: User, user: {name: ann}}
          - {kind: ServiceAccount, serviceAccount: {namespace: shop, name: "*"}}
        resourceRules: [{verbs: [list], apiGroups: [""], resources: ["*"], namespaces: [shop]}]
        nonResourceRules: [{verbs: ["*"], nonResourceURLs: [/healthz/*]}]
PriorityLevelConfiguration:
  apiVersion: flowcontrol.apiserver.k8s.io/v1
  spec:
    type: Limited
    limited:
      limitResponse: {type: Queue, queuing: {}}
DeviceClass:
  apiVersion: resource.k8s.io/v1
  spec:
    selectors:
      - cel: {expression: device.driver == "gpu.example.com"}
      - cel: {expression: "device.capacity['a.b'].memory.compareTo(quantity('1Gi')) > 0"}
      - cel: {expression: "cel.bind(a, device.attributes['a.b'], a.fast)"}
    config: [opaque: {driver: gpu.example.com, parameters: {shared: true}}]
ResourceClaim:
  apiVersion: resource.k8s.io/v1
  spec: &claim
    devices:
      requests:
        - {name: gpu, exactly: {deviceClassName: gpu}}
        - {name: nic, firstAvailable: [{name: fast, deviceClassName: nic, allocationMode: All}]}
      constraints: [{requests: [gpu, nic/fast], matchAttribute: example.com/numa}]
      config: [{requests: [gpu], opaque: {driver: gpu.example.com, parameters: {}}}]
ResourceClaimTemplate:
  apiVersion: resource.k8s.io/v1
  spec:
    metadata: {labels: {app: web}}
    spec: *claim
ResourceSlice:
  apiVersion: resource.k8s.io/v1
  spec:
    driver: gpu.example.com
    allNodes: true
    pool: {name: rack/1, generation: 1, resourceSliceCount: 1}
    devices:
      - name: gpu-0
        attributes: {model: {string: big}, example.com/firmware: {version: 1.2.3-rc.1}}
        capacity: {memory: {value: 80Gi}}
