# What `tools/record_format.py` stores in a sample cluster.
{apiVersion: v1, kind: Namespace, metadata: {name: kept}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: text, namespace: kept}, data: {says: "é\n"}}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: kept}
spec: {type: NodePort, ports: [{port: 80}]}
---
{apiVersion: v1, kind: Secret, metadata: {name: word}, stringData: {word: not a secret}}
---
{apiVersion: sample.example/v1, kind: Note, metadata: {name: note}, spec: {lines: [1, two]}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: "wherry/hello:1", volumeMounts: [{name: data, mountPath: /data}]}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
