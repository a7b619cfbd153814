{{- /* The three includes are all that a host's pod needs. */}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels:
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: {{ .Release.Name | quote }}
        {{- include "ebbtide.podLabels" .Subcharts.ebbtide | nindent 8 }}
    spec:
      {{- if .Values.nativeSidecar }}
      initContainers:
        {{- include "ebbtide.nativeSidecar" .Subcharts.ebbtide | nindent 8 }}
      {{- end }}
      containers:
        - name: agent
          image: {{ .Values.agent.image | quote }}
          command: {{ toJson .Values.agent.command }}
          readinessProbe:
            httpGet: {path: /, port: 8080}
          securityContext:
            runAsNonRoot: true
            runAsUser: 10000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
        {{- if not .Values.nativeSidecar }}
        {{- include "ebbtide.sidecar" .Subcharts.ebbtide | nindent 8 }}
        {{- end }}
      volumes:
        {{- include "ebbtide.volumes" .Subcharts.ebbtide | nindent 8 }}
