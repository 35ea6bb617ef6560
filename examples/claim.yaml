# A claim that keeps its data. Each pod adds a line to a file on it, and prints the whole file.
#
#   wherry apply -f examples/claim.yaml
#   wherry get pvc,pv
#   wherry delete pod -l app=diary
#   wherry logs -l app=diary
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: diary
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Mi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: diary
spec:
  strategy:
    type: Recreate # One writer at a time.
  selector:
    matchLabels:
      app: diary
  template:
    metadata:
      labels:
        app: diary
    spec:
      securityContext:
        runAsUser: 1000
        fsGroup: 2000
      containers:
        - name: diary
          image: wherry/hello:1
          command:
            - sh
            - -c
            - |
              echo "`hostname` was here" >> /data/diary
              cat /data/diary
              trap exit TERM
              while true; do sleep 3600 & wait; done
          volumeMounts:
            - name: data
              mountPath: /data
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: diary
