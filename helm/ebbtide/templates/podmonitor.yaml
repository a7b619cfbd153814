{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "ebbtide.metadata" (list . .Values.podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "ebbtide.podLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: ebbtide
      path: /metrics
      interval: {{ .Values.podMonitor.interval }}
      relabelings:
        - action: replace
          targetLabel: job
          replacement: {{ include "ebbtide.job" . | quote }}
{{- end }}
