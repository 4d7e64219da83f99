{{/* CronJob or Deployment. Empty when the chart runs no rebalancer. */}}
{{- define "kube-extender.rebalancerKind" -}}
{{- if and .Values.rebalancer.enabled (ne .Values.rebalancer.kind "None") -}}
{{ .Values.rebalancer.kind }}
{{- end -}}
{{- end }}

{{/* For its CronJob or Service. A CronJob's name may have only 52 characters. */}}
{{- define "kube-extender.rebalancerShortName" -}}
{{- $name := include "kube-extender.fullname" . -}}
{{ gt (len $name) 41 | ternary (printf "%s-%s" (trunc 32 $name) (sha256sum $name | trunc 8)) $name }}-rebalancer
{{- end }}

{{- define "kube-extender.rebalancerConfigMap" -}}
{{ .Values.rebalancer.existingConfigMap | default (printf "%s-rebalancer" (include "kube-extender.fullname" .)) }}
{{- end }}

{{- define "kube-extender.rebalancerSeriesSelector" -}}
{{- $default := printf "namespace=%q,job=%q" .Release.Namespace (include "kube-extender.rebalancerShortName" .) -}}
{{ .Values.monitoring.rebalancerSelector | default $default }}
{{- end }}

{{- define "kube-extender.rebalancerIntervalSeconds" -}}
{{- $seconds := 0 -}}
{{- range regexFindAll "[0-9]+[hms]" .Values.rebalancer.interval -1 -}}
  {{- $unit := get (dict "h" 3600 "m" 60 "s" 1) (regexFind "[hms]" .) -}}
  {{- $seconds = add $seconds (mul $unit (regexFind "[0-9]+" . | atoi)) -}}
{{- end -}}
{{ $seconds }}
{{- end }}

{{- define "kube-extender.steeredSchedulers" -}}
{{- $names := list (include "kube-extender.builtInScheduler" . | fromYaml).name -}}
{{- if .Values.scheduler.enabled -}}
  {{- range (include "kube-extender.schedulerConfig" . | fromYaml).profiles -}}
    {{- $names = append $names .schedulerName -}}
  {{- end -}}
{{- end -}}
{{ .Values.rebalancer.steeredSchedulers | default (compact $names) | toYaml }}
{{- end }}

{{/* As YAML: `metricsServer` if the policy may ask it, and the NAMESPACE/NAME of its `tokenSecret` if it has one. */}}
{{- define "kube-extender.rebalancerSources" -}}
{{- $values := .Values.rebalancer -}}
{{- $unseen := not (empty $values.existingConfigMap) -}}
{{- $sources := dict "metricsServer" (or $unseen (($values.policy).metricsCollector).enabled) "tokenSecret" $values.tokenSecret -}}
{{- range ($values.policy).metricsProviders -}}
  {{- if eq (toString .source) "KubernetesMetrics" -}}
    {{- $_ := set $sources "metricsServer" true -}}
  {{- else if (.prometheus).authToken -}}
    {{- $secret := .prometheus.authToken.secretReference -}}
    {{- if not (and ($secret).namespace ($secret).name) -}}
      {{- fail "rebalancer.policy: authToken.secretReference needs a namespace and a name" -}}
    {{- end -}}
    {{- $_ := set $sources "tokenSecret" (printf "%v/%v" $secret.namespace $secret.name) -}}
  {{- end -}}
{{- end -}}
{{ toYaml $sources }}
{{- end }}

{{- define "kube-extender.rebalancerPod" -}}
{{- $name := include "kube-extender.fullname" . -}}
{{- $values := .Values.rebalancer -}}
{{- $rebalancer := list $ "rebalancer" -}}
{{- $stays := eq $values.kind "Deployment" -}}
metadata:
  labels:
    {{- include "kube-extender.podLabels" $rebalancer | nindent 4 }}
  {{- with .Values.podAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ $name }}-rebalancer
  restartPolicy: {{ ternary "Always" "Never" $stays }}
  {{- include "kube-extender.podSettings" $rebalancer | nindent 2 }}
  containers:
    - name: rebalancer
      image: {{ include "kube-extender.image" (list .Values.image .Chart.AppVersion) | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      args:
        - rebalance
        - --policy=/etc/rebalancer-policy/policy.yaml
        - --no-release
        {{- include "kube-extender.placementArgs" . | nindent 8 }}
        {{- range include "kube-extender.steeredSchedulers" . | fromYamlArray }}
        - --steered-scheduler={{ . }}
        {{- end }}
        {{- if $values.apply }}
        - --apply
        {{- end }}
        {{- if $values.deletionCosts }}
        - --deletion-costs
        {{- end }}
        {{- if $stays }}
        - --interval={{ $values.interval }}
        - {{ printf "--host=%s" .Values.listenAddress | quote }}
        - --ops-port=8080
        - --lease-name={{ $name }}-rebalancer
        - --pod-namespace={{ .Release.Namespace }}
        {{- end }}
        {{- range $values.extraArgs }}
        - {{ quote . }}
        {{- end }}
      {{- if $stays }}
      ports:
        - {name: ops, containerPort: 8080}
      {{- include "kube-extender.probes" . | nindent 6 }}
      {{- end }}
      resources:
        {{- toYaml $values.resources | nindent 8 }}
      securityContext:
        {{- toYaml .Values.securityContext | nindent 8 }}
      volumeMounts:
        - {name: rebalancer-policy, mountPath: /etc/rebalancer-policy, readOnly: true}
        - {name: policy, mountPath: /etc/extender-policy, readOnly: true}
  volumes:
    - name: rebalancer-policy
      configMap:
        name: {{ include "kube-extender.rebalancerConfigMap" . | quote }}
    - name: policy
      configMap:
        name: {{ $name }}-policy
{{- end }}
