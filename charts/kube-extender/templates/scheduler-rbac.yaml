{{- if .Values.scheduler.enabled }}
{{- include "kube-extender.leaseHolder" (list $ "scheduler" "-scheduler") }}
{{- /*
The API server keeps these two roles in step with what the kube-scheduler of its own version needs.
A list of our own would go stale with the next release.
*/}}
{{- range $role := list "kube-scheduler" "volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "kube-extender.clusterName" $ }}:{{ $role }}
  labels:
    {{- include "kube-extender.labels" (list $ "scheduler") | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:{{ $role }}
subjects:
  - kind: ServiceAccount
    name: {{ include "kube-extender.fullname" $ }}-scheduler
    namespace: {{ quote $.Release.Namespace }}
{{- end }}
{{- end }}
