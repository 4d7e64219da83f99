{{- with $kind := include "kube-extender.rebalancerKind" . }}
{{- $values := $.Values.rebalancer }}
{{- $sources := include "kube-extender.rebalancerSources" $ | fromYaml }}
{{- $name := print (include "kube-extender.clusterName" $) ":rebalancer" }}
{{- $labels := include "kube-extender.labels" (list $ "rebalancer") }}
{{- $account := dict "kind" "ServiceAccount" "name" (print (include "kube-extender.fullname" $) "-rebalancer") "namespace" $.Release.Namespace }}
{{- $takesLease := and $values.apply (eq $kind "Deployment") }}
{{- include (ternary "kube-extender.leaseHolder" "kube-extender.account" $takesLease) (list $ "rebalancer" "-rebalancer") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
rules:
  # What decides where a replacement would go.
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, services, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates, devicetaintrules]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers]
    verbs: [list, watch]
  {{- if $sources.metricsServer }}
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
  {{- end }}
  {{- if $values.apply }}
  # Moves and reservations are annotations.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  # To tell a controller that was scaled down during a move from one that cannot replace its pod.
  - apiGroups: [apps]
    resources: [replicasets/scale, statefulsets/scale]
    verbs: [get]
  - apiGroups: [""]
    resources: [replicationcontrollers/scale]
    verbs: [get]
  {{- end }}
  {{- if $values.deletionCosts }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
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
{{- with $sources.tokenSecret }}
{{- $secret := splitList "/" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ first $secret | quote }}
  labels:
    {{- $labels | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ last $secret | quote }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ first $secret | quote }}
  labels:
    {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
  - {{ toJson $account }}
{{- end }}
{{- end }}
