{{- if .Values.networkPolicy.enabled }}
{{- $callers := .Values.networkPolicy.schedulers | default list }}
{{- if .Values.scheduler.enabled }}
{{- $labels := include "kube-extender.selectorLabels" (list $ "scheduler") | fromYaml }}
{{- $callers = prepend $callers (dict "podSelector" (dict "matchLabels" $labels)) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "kube-extender.metadata" (list $ "extender" "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "kube-extender.selectorLabels" (list $ "extender") | nindent 6 }}
  # Egress stays open: no selector names the API server on every cluster.
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: 8443, protocol: TCP}
      {{- with $callers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- include "kube-extender.scraperIngress" . | nindent 4 }}
    {{- with include "kube-extender.webhook" . | fromYaml }}
    # From anywhere, for the same reason.
    - ports:
        - {port: {{ .port }}, protocol: TCP}
    {{- end }}
{{- end }}
