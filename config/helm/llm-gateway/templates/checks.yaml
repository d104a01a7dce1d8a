{{- /* Renders nothing. Refuses values with which a pod would not start, run out of memory, cut its streams or overspend. */}}
{{- $_ := required "set image.repository to where you pushed the gateway's image" .Values.image.repository }}
{{- $parsed := required "give the priority file: --set-file priorityFile=gateway.yaml" .Values.priorityFile | fromYaml }}
{{- with $parsed.Error }}{{ fail (print "priorityFile is not a YAML mapping: " .) }}{{ end }}
{{- $file := include "gateway.settings" $parsed | fromJson }}
{{- $server := include "gateway.settings" $file.server | fromJson }}

{{- if and .Values.existingSecret .Values.secrets }}{{ fail "set secrets or existingSecret, not both" }}{{ end }}
{{- if and .Values.serviceMonitor.enabled $server.admin_key (ne (toString $server.admin_key) "${GATEWAY_ADMIN_KEY}") }}
  {{- fail "the ServiceMonitor sends GATEWAY_ADMIN_KEY, so remove server.admin_key from the priority file" }}
{{- end }}
{{- if not .Values.existingSecret }}
  {{- $needed := list "GATEWAY_ADMIN_KEY" }}
  {{- if not (or $file.clients $server.open) }}{{ $needed = append $needed "GATEWAY_API_KEY" }}{{ end }}
  {{- range regexFindAll "\\$\\{\\w+\\}" (toJson $file | replace "$${" "") -1 }}
    {{- $needed = append $needed (trimAll "${}" .) }}
  {{- end }}
  {{- $missing := list }}
  {{- range uniq $needed }}
    {{- if not (or (get $.Values.secrets .) (and (ne . "GATEWAY_ADMIN_KEY") (get $.Values.env .))) }}{{ $missing = append $missing . }}{{ end }}
  {{- end }}
  {{- with $missing }}
    {{- fail (printf "missing keys: %s. Set each as secrets.NAME, or set existingSecret to a Secret that holds them" (join ", " .)) }}
  {{- end }}
{{- end }}

{{- range $section := list $file.clients $file.providers }}
  {{- range $name, $entry := $section }}
    {{- if and (kindIs "map" $entry) (not $file.shared_state) }}
      {{- if (include "gateway.settings" $entry | fromJson).budget }}
        {{- fail (printf "the budget of %s needs shared_state: without it each pod counts alone, and a new pod from zero" $name) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- $seconds := dict "" 1 "ms" 0.001 "s" 1 "m" 60 "h" 3600 }}
{{- $grace := include "gateway.quantity" (dict "name" "server.shutdown_grace" "value" (dig "shutdown_grace" 30 $server) "units" $seconds) }}
{{- $stop := addf .Values.preStopSeconds $grace }}
{{- if le (float64 .Values.terminationGracePeriodSeconds) $stop }}
  {{- fail (printf "terminationGracePeriodSeconds must exceed %v: preStopSeconds plus server.shutdown_grace" $stop) }}
{{- end }}

{{- with dig "limits" "memory" "" (.Values.resources | default dict) }}
  {{- $megabytes := dict "" (divf 1 1048576) "M" 0.95367 "G" 953.67 "Mi" 1 "Gi" 1024 }}
  {{- $limit := include "gateway.quantity" (dict "name" "resources.limits.memory" "value" . "units" $megabytes) }}
  {{- $buffered := include "gateway.quantity" (dict "name" "server.max_buffered_mb" "value" (dig "max_buffered_mb" 512 $server) "units" (dict "" 1)) }}
  {{- $peak := mulf $buffered 3 | addf 70 }}
  {{- if lt (float64 $limit) $peak }}
    {{- fail (printf "a pod can use %v MB: raise resources.limits.memory, or lower server.max_buffered_mb in the priority file" $peak) }}
  {{- end }}
{{- end }}
