{{- if .Values.prometheusRule.enabled }}
{{- $options := .Values.prometheusRule }}
{{- /* Each release judges only its own series. */}}
{{- $text := .Files.Get "files/alerts.yaml" | replace `job=~"ebbtide.*"` (printf "job=%q" (include "ebbtide.job" .)) }}
{{- with $options.runbookUrl }}
{{- $text = replace "docs/runbook.md" . $text }}
{{- end }}
{{- $group := first (fromYaml $text).groups }}
{{- $rules := list }}
{{- $unknown := $options.disabled | default list }}
{{- range $group.rules }}
{{- if has .alert $unknown }}
{{- $unknown = without $unknown .alert }}
{{- else }}
{{- $rules = append $rules . }}
{{- end }}
{{- end }}
{{- with $unknown }}
{{- fail (printf "prometheusRule.disabled names %v, but files/alerts.yaml has no such alert" .) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "ebbtide.metadata" (list . $options.labels) | nindent 2 }}
spec:
  groups:
    - name: {{ $group.name }}
      rules: {{- toYaml $rules | nindent 8 }}
{{- end }}
