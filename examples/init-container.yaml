# An init container builds a page, and only when it has succeeded does the web server start.
#
#   wherry apply -f examples/init-container.yaml
#   wherry get pod init-container --watch
#   wherry exec init-container -- wget -qO- localhost:8080
apiVersion: v1
kind: Pod
metadata:
  name: init-container
spec:
  initContainers:
    - name: build
      image: wherry/hello:1
      command: [sh, -c, 'echo "Built on $NODE before the server started" > /site/index.html']
      env:
        - name: NODE
          valueFrom:
            fieldRef: {fieldPath: spec.nodeName}
      volumeMounts:
        - {name: site, mountPath: /site}
  containers:
    - name: web
      image: wherry/hello:1
      command: [sh, -c, 'trap exit TERM; httpd -f -p 8080 -h /site & wait']
      ports:
        - {name: http, containerPort: 8080}
      readinessProbe:
        httpGet: {port: http}
      volumeMounts:
        - {name: site, mountPath: /site, readOnly: true}
  volumes:
    - name: site
      emptyDir: {}
