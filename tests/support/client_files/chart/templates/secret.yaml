# Made up once, and then looked up, as charts keep their passwords.
{{- $old := lookup "v1" "Secret" .Release.Namespace "password" }}
apiVersion: v1
kind: Secret
metadata:
  name: password
  annotations: {helm.sh/resource-policy: keep}
data:
  password: {{ dig "data" "password" (randAlphaNum 16 | b64enc) $old }}
