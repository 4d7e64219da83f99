{{/* As a YAML list: each schedulerName whose kube-scheduler calls the extender. */}}
{{- define "kube-extender.behindSchedulers" -}}
{{- $names := .Values.behindSchedulers | default list -}}
{{- if .Values.scheduler.enabled -}}
  {{- range (include "kube-extender.schedulerConfig" . | fromYaml).profiles -}}
    {{- $names = append $names .schedulerName -}}
  {{- end -}}
{{- end -}}
{{ uniq $names | toYaml }}
{{- end }}

{{/* Empty when the policy turns whole starts off. */}}
{{- define "kube-extender.startsGangs" -}}
{{- if ne (((.Values.policy).gangs).enabled | toString | lower) "false" }}true{{ end -}}
{{- end }}

{{/* Empty when the policy turns held room off. */}}
{{- define "kube-extender.holdsRoom" -}}
{{- if ne (((.Values.policy).queueing).holdAfter | toString | trim | lower) "never" }}true{{ end -}}
{{- end }}
