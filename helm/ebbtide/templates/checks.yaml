{{- /* Refuses values that the schema cannot explain well. Renders nothing. */}}
{{- $broker := .Values.broker }}
{{- if not .Values.database.existingSecret }}
{{- fail "database.existingSecret is required: ebbtide reads the URL of the database to sweep from a Secret. Run `kubectl create secret generic ebbtide-database --from-literal=url=postgresql://...`, then set database.existingSecret=ebbtide-database" }}
{{- end }}
{{- if and $broker.url $broker.existingSecret }}
{{- fail "set broker.url or broker.existingSecret, not both" }}
{{- end }}
{{- if regexMatch "@|password=" ($broker.url | default "") }}
{{- fail "broker.url holds a password, which anyone who can read the pod would see: put the URL in a Secret and set broker.existingSecret" }}
{{- end }}
{{- if and .Values.policy .Values.policyToml }}
{{- fail "set policy or policyToml, not both" }}
{{- end }}
{{- $announces := or (hasKey (.Values.policy | default dict) "webhook") (regexMatch `(?m)^\s*(\[\s*webhook\s*\]|webhook\s*[.=])` (.Values.policyToml | default "")) }}
{{- $signs := or (.Values.webhook).existingSecret (contains "EBBTIDE_WEBHOOK_SECRET" (toJson .Values.extraEnv)) }}
{{- if and $announces (not $signs) }}
{{- fail "the policy has [webhook], and its events must be signed: put a whsec_ secret in a Secret, and set webhook.existingSecret" }}
{{- end }}
{{- if and .Values.prometheusRule.enabled (not .Values.podMonitor.enabled) (not .Values.prometheusJob) }}
{{- fail "the alerts would find no metrics: set podMonitor.enabled, or set prometheusJob to the job that scrapes ebbtide" }}
{{- end }}
{{- $several := gt (int .Values.replicaCount) 1 }}
{{- if eq .Values.mode "sidecar" }}
{{- if .Values.networkPolicy.enabled }}
{{- fail "networkPolicy is for standalone mode: on a sidecar it would cut off the host's own traffic. Open ebbtide's port in the host's policy" }}
{{- end }}
{{- if $several }}
{{- fail "replicaCount is for standalone mode: there is one sidecar in each of the host's pods" }}
{{- end }}
{{- else if and $several (not $broker.url) (not $broker.existingSecret) }}
{{- fail "replicas share work and results through Redis: with replicaCount above 1, set broker.url or broker.existingSecret" }}
{{- end }}
