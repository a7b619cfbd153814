{{- define "ebbtide.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "ebbtide.job" -}}
{{- .Values.prometheusJob | default (printf "ebbtide/%s/%s" .Release.Namespace (include "ebbtide.fullname" .)) -}}
{{- end -}}

{{/* Marks a pod that runs this release. The key is ebbtide's own, so it cannot clash with a host's labels. */}}
{{- define "ebbtide.podLabels" -}}
ebbtide/deployment: {{ include "ebbtide.fullname" . | quote }}
{{- end -}}

{{- define "ebbtide.labels" -}}
app.kubernetes.io/name: ebbtide
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Takes a list: the chart's scope, and more labels. */}}
{{- define "ebbtide.metadata" -}}
{{- $scope := first . -}}
name: {{ include "ebbtide.fullname" $scope | quote }}
namespace: {{ $scope.Release.Namespace | quote }}
labels:
  {{- merge (dict) (last . | default dict) (include "ebbtide.labels" $scope | fromYaml) | toYaml | nindent 2 }}
{{- end -}}
