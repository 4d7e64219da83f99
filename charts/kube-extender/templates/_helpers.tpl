{{- define "kube-extender.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* Short enough that the longest suffix on a Service or label value still fits in 63 characters. */}}
{{- define "kube-extender.fullname" -}}
{{- $name := include "kube-extender.name" . -}}
{{- $default := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{ .Values.fullnameOverride | default $default | replace "." "-" | trunc 53 | trimSuffix "-" }}
{{- end }}

{{/* For cluster-wide objects: the same release name may be used in two namespaces. */}}
{{- define "kube-extender.clusterName" -}}
{{ include "kube-extender.fullname" . }}:{{ .Release.Namespace }}
{{- end }}

{{- define "kube-extender.host" -}}
{{ include "kube-extender.fullname" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "kube-extender.selectorLabels" -}}
app.kubernetes.io/name: {{ include "kube-extender.name" (first .) | quote }}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "kube-extender.labels" -}}
{{- $ := first . -}}
{{ include "kube-extender.selectorLabels" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $.Chart.Name $.Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Takes (list $ COMPONENT SUFFIX). Ends with the labels, so that a caller can add to them. */}}
{{- define "kube-extender.metadata" -}}
{{- $ := first . -}}
name: {{ include "kube-extender.fullname" $ }}{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "kube-extender.labels" (initial .) | nindent 2 }}
{{- end }}

{{/* Takes (list IMAGE_VALUES DEFAULT_TAG). */}}
{{- define "kube-extender.image" -}}
{{- $image := first . -}}
{{- if $image.digest -}}
{{ $image.repository }}@{{ $image.digest }}
{{- else -}}
{{ $image.repository }}:{{ $image.tag | default (last .) }}
{{- end -}}
{{- end }}

{{/*
What all pods share. Takes (list $ COMPONENT).
They set no schedulerName: a pod that waited for the extender could never bring it back.
*/}}
{{- define "kube-extender.podSettings" -}}
{{- $ := first . -}}
{{- /* A Service named kube-extender would set KUBE_EXTENDER_PORT=tcp://..., which reads as --port. */ -}}
enableServiceLinks: false
securityContext:
  {{- toYaml $.Values.podSecurityContext | nindent 2 }}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels:
        {{- include "kube-extender.selectorLabels" . | nindent 8 }}
{{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT). A standby is Ready, so a rollout never waits for the Lease. */}}
{{- define "kube-extender.rollout" -}}
strategy:
  type: RollingUpdate
  rollingUpdate:
    maxSurge: 1
    maxUnavailable: 0
selector:
  matchLabels:
    {{- include "kube-extender.selectorLabels" . | nindent 4 }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "kube-extender.podLabels" -}}
{{ merge (include "kube-extender.labels" . | fromYaml) (first .).Values.podLabels | toYaml }}
{{- end }}

{{/* What the extender and the rebalancer must agree on to judge a placement alike. */}}
{{- define "kube-extender.placementArgs" -}}
- --config=/etc/extender-policy/policy.yaml
{{- with .Values.nodePool }}
- {{ printf "--node-selector=%s" . | quote }}
{{- end }}
{{- if .Values.sharedGpus.enabled }}
- --shared-gpus
{{- end }}
{{- end }}

{{- define "kube-extender.probes" -}}
# Only readiness waits for the first sync, so a slow one never restarts the pod.
startupProbe:
  httpGet: {path: /livez, port: ops}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /livez, port: ops}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 3
readinessProbe:
  httpGet: {path: /readyz, port: ops}
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 3
{{- end }}

{{/* The spec of a Service for scraping. Takes (list $ COMPONENT). */}}
{{- define "kube-extender.metricsService" -}}
clusterIP: None
# A replica that cannot sync is the one whose metrics matter most.
publishNotReadyAddresses: true
selector:
  {{- include "kube-extender.selectorLabels" . | nindent 2 }}
ports:
  - {name: ops, port: 8080, targetPort: ops}
{{- end }}

{{- define "kube-extender.scraperIngress" -}}
- ports:
    - {port: 8080, protocol: TCP}
  {{- with .Values.networkPolicy.scrapers }}
  from:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "kube-extender.seriesSelector" -}}
{{- $default := printf "namespace=%q,job=\"%s-metrics\"" .Release.Namespace (include "kube-extender.fullname" .) -}}
{{ .Values.monitoring.selector | default $default }}
{{- end }}
