# A web server that grows with its load, and a client that makes some.
#
#   wherry apply -f examples/autoscaling.yaml
#   wherry scale deployment/visitor --replicas=1
#   wherry get hpa --watch
#   wherry describe hpa shop
#   wherry rightsize
#   wherry scale deployment/visitor --replicas=0
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec: # No `replicas`, or each apply would undo the autoscaler's work.
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
    spec:
      containers:
        - name: shop
          image: wherry/hello:1
          resources:
            requests:
              cpu: 50m # Utilization is a share of this.
              memory: 16Mi
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector:
    app: shop
  ports:
    - port: 80
      targetPort: 8080
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: shop
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: shop
  maxReplicas: 4
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 60
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 30 # The default is 300.
---
# It leaves CPU alone: the other autoscaler measures against that request.
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata:
  name: shop
spec:
  targetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: shop
  updatePolicy:
    updateMode: Initial
  resourcePolicy:
    containerPolicies:
      - containerName: "*"
        controlledResources: [memory]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: visitor
spec:
  replicas: 0
  selector:
    matchLabels:
      app: visitor
  template:
    metadata:
      labels:
        app: visitor
    spec:
      containers:
        - name: visitor
          image: wherry/hello:1
          command: [sh, -c, "trap exit TERM; while :; do wget -q -T 2 -O /dev/null shop; done"]
          resources:
            limits:
              cpu: 200m
