# Redis with no password, for any pod of the cluster, at redis-0.redis:6379. See README.md.
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  clusterIP: None
  selector:
    app: redis
  ports:
    - port: 6379
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  selector:
    matchLabels:
      app: redis
  template:
    metadata:
      labels:
        app: redis
    spec:
      securityContext:
        runAsNonRoot: true
        fsGroup: 999
      containers:
        - name: redis
          image: wherry/redis:1
          # A write is on the disk before it is acknowledged.
          args: [--dir, /data, --appendonly, "yes", --appendfsync, always, --protected-mode, "no"]
          ports:
            - containerPort: 6379
          readinessProbe:
            exec:
              command: [redis-cli, -e, ping] # It fails while the data is being loaded.
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 50m
              memory: 32Mi
          volumeMounts:
            - name: data
              mountPath: /data
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
