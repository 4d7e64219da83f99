{{/* Takes (list $ COMPONENT SUFFIX). */}}
{{- define "kube-extender.account" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kube-extender.metadata" . | nindent 2 }}
{{- end }}

{{/* A ServiceAccount that may hold the one Lease that bears its name. Takes (list $ COMPONENT SUFFIX). */}}
{{- define "kube-extender.leaseHolder" -}}
{{- $ := first . -}}
{{- $name := print (include "kube-extender.fullname" $) (last .) -}}
{{ include "kube-extender.account" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "kube-extender.metadata" . | nindent 2 }}
rules:
  # RBAC cannot tie `create` to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote $name }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "kube-extender.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $name }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
