{{/* Helm shows only the top chart's NOTES.txt, so a host chart includes this in its own. */}}
{{- define "ebbtide.notes" -}}
{{- $namespace := .Release.Namespace -}}
{{- $exec := printf "kubectl -n %s exec $POD -c ebbtide --" $namespace -}}
{{- if or .Values.policy .Values.policyToml -}}
ebbtide deletes what its policy has expired, on that policy's schedules. Deleting cannot be undone.
{{- else -}}
ebbtide has no policy, so it deletes nothing. Set `policy` or `policyToml` when you are ready.
{{- end }}

Pick a pod, then check the database and see each tenant's state:

  POD=$(kubectl -n {{ $namespace }} get pod -l ebbtide/deployment={{ include "ebbtide.fullname" . }} -o name | head -n 1)
  {{ $exec }} ebbtide doctor
  {{ $exec }} ebbtide status

Ask the worker what a sweep would delete now. Without "dry_run", it deletes:

  ID=$({{ $exec }} celery -A ebbtide_worker call ebbtide.sweep --kwargs '{"dry_run": true}')
  {{ $exec }} celery -A ebbtide_worker result $ID
{{- if or (.Values.apiTokens).existingSecret (.Values.api).existingSecret }}

To open the console at http://127.0.0.1:{{ int .Values.port }}/console/, forward the port:

  kubectl -n {{ $namespace }} port-forward $POD {{ int .Values.port }}
{{- if (.Values.service).enabled }}

The API is at http://{{ include "ebbtide.fullname" . }}.{{ $namespace }}.svc:{{ int .Values.port }}/v1. It has no TLS, so limit who can reach it.
{{- end }}
{{- end }}
{{- if not .Values.prometheusRule.enabled }}

No alerts are installed, so nothing will tell you if retention stops. With the Prometheus Operator,
set podMonitor.enabled and prometheusRule.enabled.
{{- end }}
{{- end -}}
