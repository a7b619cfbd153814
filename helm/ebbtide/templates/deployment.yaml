{{- if eq .Values.mode "standalone" }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "ebbtide.metadata" (list . dict) | nindent 2 }}
spec:
  replicas: {{ int .Values.replicaCount }}
  selector:
    matchLabels: {{- include "ebbtide.podLabels" . | nindent 6 }}
  template:
    metadata:
      {{- $own := printf "%s\n%s" (include "ebbtide.podLabels" .) (include "ebbtide.labels" .) | fromYaml }}
      labels: {{- merge $own (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- /* No checksum of the policy: the worker reloads it, with no restart. */}}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- range $key := list "imagePullSecrets" "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - args: [run]
          {{- include "ebbtide.container" . | nindent 10 }}
          startupProbe:
            httpGet: {path: /healthz, port: ebbtide}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: ebbtide}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: ebbtide}
            periodSeconds: 15
            timeoutSeconds: 10
      volumes: {{- include "ebbtide.volumes" . | nindent 8 }}
{{- end }}
