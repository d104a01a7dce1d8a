{{- if not .Values.existingSecret }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "gateway.name" . }}
  labels: {{ include "gateway.selector" . }}
data:
  {{- range $name, $value := .Values.secrets }}
  {{ quote $name }}: {{ toString $value | b64enc | quote }}
  {{- end }}
{{- end }}
