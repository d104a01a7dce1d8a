{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "gateway.name" . }}
  labels: {{ merge (include "gateway.selector" . | fromJson) .Values.prometheusRule.labels | toJson }}
spec:
  {{- /* alerts.yml is a link to config/prometheus/alerts.yml. */}}
  {{- $docs := trimSuffix "/" .Values.prometheusRule.docsUrl }}
  {{- .Files.Get "alerts.yml" | replace "runbook_url: docs/" (print "runbook_url: " $docs "/") | nindent 2 }}
{{- end }}
