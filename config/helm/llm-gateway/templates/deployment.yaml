apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "gateway.name" . }}
  labels: {{ include "gateway.selector" . }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {{ include "gateway.selector" . }}
  template:
    metadata:
      labels: {{ include "gateway.selector" . }}
      {{- /* The environment is read once, so new secrets replace the pods. The priority file is reloaded live. */}}
      annotations: {{ merge (dict "checksum/secrets" (toJson .Values.secrets | sha256sum)) .Values.podAnnotations | toJson }}
    spec:
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- range $name, $value := pick .Values "serviceAccountName" "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- if $value }}
      {{ $name }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ include "gateway.selector" . }}
      containers:
        - name: gateway
          image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --host, 0.0.0.0, --port, "8080", --workers, "1", --config, /etc/llm-gateway/gateway.yaml]
          ports:
            - {name: http, containerPort: 8080}
          envFrom:
            - secretRef: {name: {{ include "gateway.secretName" . | quote }}}
          env:
            {{- /* Named, so that the pod's events say so when an existing Secret lacks it. */}}
            - name: GATEWAY_ADMIN_KEY
              valueFrom:
                secretKeyRef: {name: {{ include "gateway.secretName" . | quote }}, key: GATEWAY_ADMIN_KEY}
            {{- range $name, $value := .Values.env }}
            - {name: {{ quote $name }}, value: {{ quote $value }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          lifecycle:
            preStop:
              exec:
                command: [sleep, {{ quote .Values.preStopSeconds }}]
          resources: {{ toJson .Values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            {{- /* The whole folder: a subPath mount never sees a change. */}}
            - {name: config, mountPath: /etc/llm-gateway, readOnly: true}
            - {name: state, mountPath: /var/lib/llm-gateway}
      volumes:
        {{- /* It lasts as long as the pod. With shared_state, spend is kept there and this stays empty. */}}
        - {name: state, emptyDir: {}}
        - name: config
          configMap: {name: {{ include "gateway.name" . | quote }}}
