# An empty repository to try it with. Anyone who can reach it may push, and it ends with its pod.
apiVersion: apps/v1
kind: Deployment
metadata: {name: git, namespace: gitops}
spec:
  selector:
    matchLabels: {app: git}
  template:
    metadata:
      labels: {app: git}
    spec:
      terminationGracePeriodSeconds: 0
      initContainers:
        - name: create
          image: wherry/examples:1
          command: [git, init, --bare, --template=, --initial-branch=main, /srv/shop.git]
          volumeMounts: [{name: repositories, mountPath: /srv}]
      containers:
        - name: git
          image: wherry/examples:1
          command: [git, daemon, --base-path=/srv, --export-all, --enable=receive-pack]
          volumeMounts: [{name: repositories, mountPath: /srv}]
          readinessProbe:
            tcpSocket: {port: 9418}
      volumes:
        - {name: repositories, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: git, namespace: gitops}
spec:
  selector: {app: git}
  ports: [{port: 9418}]
