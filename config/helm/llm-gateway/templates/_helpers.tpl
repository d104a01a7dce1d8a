{{- define "gateway.name" -}}
{{ contains .Chart.Name .Release.Name | ternary .Release.Name (print .Release.Name "-" .Chart.Name) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "gateway.secretName" -}}
{{ .Values.existingSecret | default (include "gateway.name" .) }}
{{- end }}

{{- define "gateway.selector" -}}
{"app.kubernetes.io/name": {{ quote .Chart.Name }}, "app.kubernetes.io/instance": {{ quote .Release.Name }}}
{{- end }}

{{/* A mapping as JSON, as the gateway reads it: letter case does not matter, and x- keys are ignored. */}}
{{- define "gateway.settings" -}}
{{- $settings := dict }}
{{- range $name, $value := . }}
  {{- if not (hasPrefix "x-" $name) }}{{ $_ := set $settings (lower $name) $value }}{{ end }}
{{- end }}
{{- toJson $settings }}
{{- end }}

{{/* "30s" times the factor of its unit. Takes the setting's name, its value and the factors. */}}
{{- define "gateway.quantity" -}}
{{- $text := toString .value }}
{{- $number := regexFind "^[0-9.]+(e\\+?[0-9]+)?" $text }}
{{- $factor := get .units (trimPrefix $number $text | trim) }}
{{- if not (and $number $factor) }}
  {{- fail (printf "%s must be a literal amount for the chart to check it, not %q" .name $text) }}
{{- end }}
{{- mulf $number $factor }}
{{- end }}
