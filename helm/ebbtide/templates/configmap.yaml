apiVersion: v1
kind: ConfigMap
metadata: {{- include "ebbtide.metadata" (list . dict) | nindent 2 }}
data:
  {{- $policy := .Values.policyToml | default (toToml (.Values.policy | default dict)) }}
  {{- dict "ebbtide.toml" ($policy | default "# No window is set, so nothing is deleted.\n") | toYaml | nindent 2 }}
