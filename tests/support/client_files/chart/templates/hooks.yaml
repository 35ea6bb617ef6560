apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: wherry/hello:1
          command: [sh, -c, "exit {{ .Values.migrationExit }}"]
---
apiVersion: v1
kind: Pod
metadata:
  name: ask
  annotations: {helm.sh/hook: test}
spec:
  restartPolicy: Never
  containers:
    - name: ask
      image: wherry/hello:1
      command: [sh, -c, 'until said=$(wget -T 1 -qO- web/greeting); do sleep 0.1; done; echo "web says $said"']
