apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gateway.name" . }}
  labels: {{ include "gateway.selector" . }}
data:
  {{- /* A reload can take a file with no final newline for one that was cut off. */}}
  gateway.yaml: {{ print (trimSuffix "\n" .Values.priorityFile) "\n" | toJson }}
