{{- with $kind := include "kube-extender.rebalancerKind" . }}
{{- $values := $.Values.rebalancer }}
{{- $rebalancer := list $ "rebalancer" }}
{{- $metadata := include "kube-extender.metadata" (append $rebalancer "-rebalancer") }}
{{- if and $values.deletionCosts (not $values.apply) }}
{{- fail "rebalancer.deletionCosts writes to pods, so it needs rebalancer.apply" }}
{{- end }}
{{- if $values.existingConfigMap }}
{{- if $values.policy }}
{{- fail "give only one of rebalancer.policy and rebalancer.existingConfigMap" }}
{{- end }}
{{- else }}
{{- if not ($values.policy).profiles }}
{{- fail "rebalancer.policy has no profiles: give it the body of a DeschedulerPolicy, or set rebalancer.existingConfigMap" }}
{{- end }}
{{- if $values.tokenSecret }}
{{- fail "rebalancer.tokenSecret is only for rebalancer.existingConfigMap: rebalancer.policy names its own Secret" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $metadata | nindent 2 }}
data:
  policy.yaml: |
    {{- merge (dict "apiVersion" "descheduler/v1alpha2" "kind" "DeschedulerPolicy") $values.policy | toYaml | nindent 4 }}
{{- end }}
---
{{- if eq $kind "CronJob" }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "kube-extender.rebalancerShortName" $ }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "kube-extender.labels" $rebalancer | nindent 4 }}
spec:
  schedule: {{ quote $values.schedule }}
  # A single run takes no Lease.
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A retry would begin the policy's eviction limits afresh.
      backoffLimit: 0
      activeDeadlineSeconds: {{ int $values.activeDeadlineSeconds }}
      template:
        {{- include "kube-extender.rebalancerPod" $ | nindent 8 }}
{{- else }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- $metadata | nindent 2 }}
spec:
  replicas: 1
  {{- include "kube-extender.rollout" $rebalancer | nindent 2 }}
  template:
    {{- include "kube-extender.rebalancerPod" $ | nindent 4 }}
---
# A Service of its own gives its series another `job`, so that it never passes for a leading extender.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "kube-extender.rebalancerShortName" $ }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "kube-extender.labels" (list $ "metrics") | nindent 4 }}
spec:
  {{- include "kube-extender.metricsService" $rebalancer | nindent 2 }}
{{- end }}
{{- if $.Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- $metadata | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "kube-extender.selectorLabels" $rebalancer | nindent 6 }}
  policyTypes: [Ingress]
  {{- if eq $kind "Deployment" }}
  ingress:
    {{- include "kube-extender.scraperIngress" $ | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
