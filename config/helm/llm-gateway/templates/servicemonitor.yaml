{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "gateway.name" . }}
  labels: {{ merge (include "gateway.selector" . | fromJson) .Values.serviceMonitor.labels | toJson }}
spec:
  {{- /* Makes the job "llm-gateway" whatever the release is called. An alert uses that name. */}}
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{ include "gateway.selector" . }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      authorization:
        type: Bearer
        credentials: {name: {{ include "gateway.secretName" . | quote }}, key: GATEWAY_ADMIN_KEY}
{{- end }}
