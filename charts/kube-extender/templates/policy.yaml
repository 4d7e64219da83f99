apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kube-extender.metadata" (list $ "extender" "-policy") | nindent 2 }}
data:
  policy.yaml: |
    {{- merge (dict "apiVersion" "kube-extender.io/v1" "kind" "Policy") .Values.policy | toYaml | nindent 4 }}
