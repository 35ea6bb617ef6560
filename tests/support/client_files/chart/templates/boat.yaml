{{- if .Capabilities.APIVersions.Has "chart.wherry.test/v1/Boat" }}
apiVersion: chart.wherry.test/v1
kind: Boat
metadata: {name: wherry}
spec:
  masts: {{ .Values.masts }}
{{- end }}
