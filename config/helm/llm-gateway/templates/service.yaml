apiVersion: v1
kind: Service
metadata:
  name: {{ include "gateway.name" . }}
  labels: {{ include "gateway.selector" . }}
spec:
  type: {{ .Values.service.type }}
  selector: {{ include "gateway.selector" . }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
