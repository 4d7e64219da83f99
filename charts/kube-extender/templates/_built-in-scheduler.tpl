{{/* As YAML: `name` if it has pods of its own; `rescued` and `lease` if it stands in. Empty when both are off. */}}
{{- define "kube-extender.builtInScheduler" -}}
{{- $values := .Values.builtInScheduler -}}
{{- $leases := dict "default-scheduler" "kube-system/kube-scheduler" -}}
{{- if .Values.scheduler.enabled -}}
  {{- $config := include "kube-extender.schedulerConfig" . | fromYaml -}}
  {{- $election := $config.leaderElection -}}
  {{- range $config.profiles -}}
    {{- $_ := set $leases .schedulerName (printf "%s/%s" $election.resourceNamespace $election.resourceName) -}}
  {{- end -}}
{{- end -}}
{{- $result := dict -}}
{{- if $values.enabled -}}
  {{- if hasKey $leases $values.name -}}
    {{- fail (printf "builtInScheduler.name: a kube-scheduler is already named %s, and the two would race for every pod. Choose another name, or use builtInScheduler.rescue" $values.name) -}}
  {{- end -}}
  {{- $_ := set $result "name" $values.name -}}
{{- end -}}
{{- if $values.rescue.enabled -}}
  {{- $rescued := $values.rescue.schedulerName | default .Values.scheduler.name -}}
  {{- if eq $rescued (get $result "name") -}}
    {{- fail "builtInScheduler.rescue.schedulerName must name a kube-scheduler, not the built-in one" -}}
  {{- end -}}
  {{- $lease := $values.rescue.lease | default (get $leases $rescued) -}}
  {{- $lease = required (printf "builtInScheduler.rescue.lease: give the Lease of %s as NAMESPACE/NAME" $rescued) $lease -}}
  {{- $result = merge $result (dict "rescued" $rescued "lease" $lease) -}}
{{- end -}}
{{ toYaml $result }}
{{- end }}
