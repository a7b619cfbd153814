{{- if (.Values.service).enabled }}
apiVersion: v1
kind: Service
metadata: {{- include "ebbtide.metadata" (list . dict) | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- /* No other type is offered: the port has no TLS, and its metrics need no token. */}}
  type: ClusterIP
  selector: {{- include "ebbtide.podLabels" . | nindent 4 }}
  ports:
    - name: http
      port: {{ int .Values.port }}
      targetPort: ebbtide
{{- end }}
