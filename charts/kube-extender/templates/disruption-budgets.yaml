{{- if .Values.podDisruptionBudget.enabled }}
{{- $suffixes := dict "extender" "" }}
{{- if .Values.scheduler.enabled }}
{{- $_ := set $suffixes "scheduler" "-scheduler" }}
{{- end }}
{{- range $component, $suffix := $suffixes }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "kube-extender.metadata" (list $ $component $suffix) | nindent 2 }}
spec:
  # Neither a single replica nor a broken one blocks a drain.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "kube-extender.selectorLabels" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
