{{/* What the container has in both modes. */}}
{{- define "ebbtide.container" -}}
{{- $image := .Values.image -}}
name: ebbtide
{{- if $image.digest }}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else }}
image: {{ printf "%s:%s" $image.repository ($image.tag | default .Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
command: [ebbtide]
env:
  - name: EBBTIDE_DATABASE_URL
    valueFrom:
      secretKeyRef:
        name: {{ .Values.database.existingSecret | quote }}
        key: {{ .Values.database.secretKey | quote }}
  {{- if .Values.broker.existingSecret }}
  - name: EBBTIDE_BROKER_URL
    valueFrom:
      secretKeyRef:
        name: {{ .Values.broker.existingSecret | quote }}
        key: {{ .Values.broker.secretKey | quote }}
  {{- else if .Values.broker.url }}
  - name: EBBTIDE_BROKER_URL
    value: {{ .Values.broker.url | quote }}
  {{- end }}
  - name: EBBTIDE_NAME
    value: {{ .Values.broker.name | default (printf "%s.%s" .Release.Namespace (include "ebbtide.fullname" .)) | quote }}
  - name: EBBTIDE_POLICY
    value: /etc/ebbtide/ebbtide.toml
  - name: EBBTIDE_LISTEN
    value: "0.0.0.0:{{ int .Values.port }}"
  {{- with .Values.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
ports:
  - name: ebbtide
    containerPort: {{ int .Values.port }}
resources: {{- toYaml .Values.resources | nindent 2 }}
securityContext: {{- toYaml .Values.securityContext | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
  {{- /* The whole folder: a subPath would never see a changed policy. */}}
  - name: ebbtide-policy
    mountPath: /etc/ebbtide
    readOnly: true
  - name: ebbtide-tmp
    mountPath: /tmp
  {{- if eq .Values.mode "sidecar" }}
  {{- /* Kubernetes mounts the pod's API token only in containers that have nothing at this path. */}}
  - name: ebbtide-no-token
    mountPath: /var/run/secrets/kubernetes.io/serviceaccount
    readOnly: true
  {{- end }}
  {{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{/*
For a host chart's `containers`. It has no probes and outlasts a failed start, because a container
that is unready or restarting takes the whole pod out of service. The alerts watch it instead.
*/}}
{{- define "ebbtide.sidecar" -}}
{{- if ne .Values.mode "sidecar" }}
{{- fail "a chart that includes ebbtide.sidecar must set ebbtide's mode to sidecar, or a Deployment runs as well" }}
{{- end -}}
- args: [run, --keep-trying]
  {{- include "ebbtide.container" . | nindent 2 }}
{{- end -}}

{{/* For a pod's `volumes`. */}}
{{- define "ebbtide.volumes" -}}
- name: ebbtide-policy
  configMap:
    name: {{ include "ebbtide.fullname" . | quote }}
{{- /* No sizeLimit: passing it would evict the pod, the host's included. */}}
- name: ebbtide-tmp
  emptyDir: {}
{{- if eq .Values.mode "sidecar" }}
- name: ebbtide-no-token
  emptyDir: {}
{{- end }}
{{- with .Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end -}}
