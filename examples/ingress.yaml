# A small web site behind the built-in Ingress. Its image is on every node.
#
#   wherry apply -f examples/ingress.yaml
#   curl http://hello.localhost:8080
#   wherry rollout restart deployment/site    # No request fails meanwhile.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: site
spec:
  replicas: 3
  selector:
    matchLabels:
      app: site
  template:
    metadata:
      labels:
        app: site
    spec:
      containers:
        - name: site
          image: wherry/hello:1
          ports:
            - name: http
              containerPort: 8080
          # A pod gets requests only once it answers...
          readinessProbe:
            httpGet:
              port: http
            periodSeconds: 2
            timeoutSeconds: 5
          # ...and goes on answering until every node has heard that it is leaving.
          lifecycle:
            preStop:
              sleep:
                seconds: 2
          resources:
            requests:
              cpu: 10m
              memory: 16Mi
---
apiVersion: v1
kind: Service
metadata:
  name: site
spec:
  selector:
    app: site
  ports:
    - name: http
      port: 80
      targetPort: http
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: site
spec:
  rules:
    - host: hello.localhost
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: site
                port:
                  name: http
