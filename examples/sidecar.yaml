# A web server that writes its access log to a file, and a sidecar that ships each line: here to
# its own output. The sidecar starts before the server and stops after it, so no line is missed.
#
#   wherry apply -f examples/sidecar.yaml
#   wherry exec sidecar -c web -- wget -qO- localhost:8080
#   wherry logs sidecar -c shipper
apiVersion: v1
kind: Pod
metadata:
  name: sidecar
spec:
  initContainers:
    - name: shipper
      image: wherry/hello:1
      restartPolicy: Always # This is what makes an init container a sidecar.
      command:
        - sh
        - -c
        - |
          trap exit TERM
          touch /logs/access.log
          tail -n +1 -F /logs/access.log & wait
      volumeMounts:
        - {name: logs, mountPath: /logs}
  containers:
    - name: web
      image: wherry/hello:1
      command:
        - sh
        - -c
        - |
          trap exit TERM
          mkdir -p /tmp/site && echo 'Hello from beside a sidecar' > /tmp/site/index.html
          httpd -f -vv -p 8080 -h /tmp/site 2>> /logs/access.log & wait
      ports:
        - {name: http, containerPort: 8080}
      readinessProbe:
        tcpSocket: {port: http}
      volumeMounts:
        - {name: logs, mountPath: /logs}
  volumes:
    - name: logs
      emptyDir: {sizeLimit: 100Mi}
