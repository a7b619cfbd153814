{{- if .Values.networkPolicy.enabled }}
{{- $options := .Values.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "ebbtide.metadata" (list . dict) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "ebbtide.podLabels" . | nindent 6 }}
  policyTypes: [Ingress{{ if $options.egress }}, Egress{{ end }}]
  ingress:
    - ports:
        - port: {{ int .Values.port }}
      from: {{- $options.from | default (list (dict "podSelector" dict)) | toYaml | nindent 8 }}
  {{- with $options.egress }}
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
