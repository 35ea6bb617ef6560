# Three copies of a small web server. Its image is on every node, so this needs no registry.
#
#   wherry apply -f examples/hello.yaml
#   wherry get pods -o wide --watch
#   wherry node kill node-2
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  replicas: 3
  selector:
    matchLabels:
      app: hello
  template:
    metadata:
      labels:
        app: hello
    spec:
      containers:
        - name: hello
          image: wherry/hello:1
          ports:
            - containerPort: 8080
          resources:
            requests:
              cpu: 10m
              memory: 16Mi
