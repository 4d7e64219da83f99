{{- with include "kube-extender.builtInScheduler" . | fromYaml }}
{{- $name := print (include "kube-extender.clusterName" $) ":built-in-scheduler" }}
{{- $labels := include "kube-extender.labels" (list $ "extender") }}
{{- $account := dict "kind" "ServiceAccount" "name" (include "kube-extender.fullname" $) "namespace" $.Release.Namespace }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
rules:
  # It names the pod's node on a claim that waits for its first consumer.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- if $.Values.builtInScheduler.preemption }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects:
  - {{ toJson $account }}
{{- with .lease }}
{{- $lease := splitList "/" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ first $lease | quote }}
  labels:
    {{- $labels | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ last $lease | quote }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ first $lease | quote }}
  labels:
    {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
  - {{ toJson $account }}
{{- end }}
{{- end }}
