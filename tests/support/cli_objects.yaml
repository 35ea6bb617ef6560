# Objects with many of the fields that `describe` and `get` show.
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  labels: {app: web, tier: front}
  annotations:
    note: "a <b> & c"
    lines: "one\ntwo\n"
data: {text: "first\nsecond\n"}
binaryData: {blob: AAEC/w==}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: swordfish}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: robot}
imagePullSecrets: [{name: login}]
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: lock}
spec: {holderIdentity: me, leaseDurationSeconds: 15}
---
apiVersion: v1
kind: Service
metadata: {name: web, labels: {app: web}}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: http}, {name: dns, port: 53, protocol: UDP}]
---
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, labels: {app: web}}
    spec:
      replicas: 2
      selector: {matchLabels: {app: web}}
      template: &template
        metadata: {labels: {app: web, tier: front}, annotations: {a: b}}
        spec: &spec
          serviceAccountName: robot
          nodeSelector: {disk: ssd, zone: a}
          tolerations: [{key: spot, value: "yes", effect: NoSchedule}, {key: any, operator: Exists}]
          initContainers: [{name: prepare, image: "wherry/hello:1", command: [sh, -c, "true\ntrue"]}]
          containers:
            - name: web
              image: wherry/hello:1
              args: [serve]
              ports: [{name: http, containerPort: 8080}, {containerPort: 53, protocol: UDP}]
              resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {cpu: "1", memory: 128Mi}}
              livenessProbe: {httpGet: {path: /healthz, port: http}}
              readinessProbe: {exec: {command: [cat, /tmp/ready]}, periodSeconds: 2}
              startupProbe: {tcpSocket: {port: 8080}}
              envFrom: [{configMapRef: {name: settings}, prefix: X_}, {secretRef: {name: login}}]
              env:
                - {name: PLAIN, value: "on"}
                - {name: LINES, value: "a\nb"}
                - {name: NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
                - {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
                - {name: PASSWORD, valueFrom: {secretKeyRef: {name: login, key: password}}}
                - {name: TEXT, valueFrom: {configMapKeyRef: {name: settings, key: text}}}
              volumeMounts:
                - {name: scratch, mountPath: /tmp}
                - {name: settings, mountPath: /etc/text, subPath: text, readOnly: true}
            - {name: side, image: "wherry/hello:1"}
          volumes:
            - {name: scratch, emptyDir: {}}
            - {name: settings, configMap: {name: settings}}
            - {name: login, secret: {secretName: login}}
            - {name: host, hostPath: {path: /var/log}}
            - {name: claim, persistentVolumeClaim: {claimName: data}}
            - {name: about, downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata: {name: loose}
    spec: {replicas: 0, selector: {matchLabels: {app: web}}, template: *template}
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-10, labels: {app: web}}
    spec: *spec
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-9}
    spec: {serviceAccountName: robot, containers: [{name: web, image: "wherry/hello:1"}]}
