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
  {{- include "ebbtide.fromSecret" (list "EBBTIDE_DATABASE_URL" .Values.database "url") }}
  {{- include "ebbtide.fromSecret" (list "EBBTIDE_BROKER_URL" .Values.broker "url") }}
  {{- include "ebbtide.fromSecret" (list "EBBTIDE_JOURNAL_URL" .Values.journal "url") }}
  {{- include "ebbtide.fromSecret" (list "EBBTIDE_API_TOKENS" .Values.apiTokens "tokens") }}
  {{- include "ebbtide.fromSecret" (list "EBBTIDE_API_TOKEN" .Values.api "token") }}
  {{- include "ebbtide.fromSecret" (list "EBBTIDE_WEBHOOK_SECRET" .Values.webhook "secret") }}
  {{- if .Values.broker.url }}
  - name: EBBTIDE_BROKER_URL
    value: {{ .Values.broker.url | quote }}
  {{- end }}
  - name: EBBTIDE_NAME
    value: {{ .Values.broker.name | default (printf "%s.%s" .Release.Namespace (include "ebbtide.fullname" .)) | quote }}
  - name: EBBTIDE_POLICY
    value: /etc/ebbtide/ebbtide.toml
  {{- /* With no host it listens on IPv4 and IPv6, whichever the pod has. */}}
  - name: EBBTIDE_LISTEN
    value: ":{{ int .Values.port }}"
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
A variable of the container, if its Secret is set. Takes a list: the variable, its section of the values, and
the default key. After `helm upgrade --reuse-values`, the defaults that the old chart lacked are missing.
*/}}
{{- define "ebbtide.fromSecret" -}}
{{- $section := index . 1 | default dict }}
{{- if $section.existingSecret }}
  - name: {{ first . }}
    valueFrom:
      secretKeyRef:
        name: {{ $section.existingSecret | quote }}
        key: {{ $section.secretKey | default (last .) | quote }}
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

{{/*
For a host chart's `initContainers`, in place of ebbtide.sidecar. Kubernetes stops a native sidecar once the
host's containers have ended, so a Job can finish.
*/}}
{{- define "ebbtide.nativeSidecar" -}}
{{- if semverCompare "<1.29.0-0" .Capabilities.KubeVersion.Version }}
{{- fail "a native sidecar needs Kubernetes 1.29 or later, or the host would never start: include ebbtide.sidecar under `containers` instead" }}
{{- end -}}
{{ include "ebbtide.sidecar" . }}
  restartPolicy: Always
{{- end -}}

{{/* For a pod's `volumes`. They are in memory, because Cluster Autoscaler keeps a node whose pod uses its disk. */}}
{{- define "ebbtide.volumes" -}}
- name: ebbtide-policy
  configMap:
    name: {{ include "ebbtide.fullname" . | quote }}
{{- /* No sizeLimit: passing it would evict the pod, the host's included. */}}
- name: ebbtide-tmp
  emptyDir: {medium: Memory}
{{- if eq .Values.mode "sidecar" }}
- name: ebbtide-no-token
  emptyDir: {medium: Memory}
{{- end }}
{{- with .Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end -}}
