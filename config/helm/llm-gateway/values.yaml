# Build the Dockerfile and push it to your own registry. The tag defaults to the chart's appVersion.
image: {repository: "", tag: "", pullPolicy: IfNotPresent}
imagePullSecrets: []

# The priority file: --set-file priorityFile=gateway.yaml
# It is text because Helm sorts a mapping's keys, and the order of glob routes matters.
priorityFile: ""

# Environment variables that are secret: GATEWAY_ADMIN_KEY, GATEWAY_API_KEY (unless the file has `clients`)
# and the providers' keys. Give them here, or name a Secret of your own that holds them.
secrets: {}
existingSecret: ""
# Other variables, as NAME: value.
env: {}

# Each pod runs one worker, which uses at most one core.
# The memory limit must hold 70 MB and three times server.max_buffered_mb [512].
resources:
  requests: {cpu: 500m, memory: 256Mi}
  limits: {memory: 2Gi}

# A pod serves as usual for this long after its removal begins, while the cluster stops routing to it.
preStopSeconds: 5
# Must exceed preStopSeconds plus server.shutdown_grace [30], which includes server.drain_delay.
terminationGracePeriodSeconds: 40

replicas: 2 # used when autoscaling is off
autoscaling: {enabled: true, minReplicas: 2, maxReplicas: 10, targetCPUUtilizationPercentage: 70}
podDisruptionBudget: {enabled: true, maxUnavailable: 1}
service: {type: ClusterIP, port: 8080}

# Both need the Prometheus Operator. `labels` are those that your Prometheus selects by.
serviceMonitor: {enabled: false, interval: 15s, labels: {}}
# `docsUrl` is the address of your copy of docs/, for each alert's runbook_url.
prometheusRule: {enabled: false, docsUrl: docs, labels: {}}

serviceAccountName: "" # for a cloud's workload identity
podAnnotations: {}
nodeSelector: {}
tolerations: []
