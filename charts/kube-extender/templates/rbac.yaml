{{- $clusterName := include "kube-extender.clusterName" . }}
{{- include "kube-extender.leaseHolder" (list $ "extender" "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}
  labels:
    {{- include "kube-extender.labels" (list $ "extender") | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, watch]
  # For the namespaceSelector of an affinity term, and to spread the pods of one Service.
  - apiGroups: [""]
    resources: [namespaces, services]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    verbs: [list, watch]
  # For the size of a job.
  - apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  # For the annotation that makes kube-scheduler retry a refused pod, and for the leader label.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  {{- $rebalancer := .Values.rebalancer }}
  {{- if or .Values.sharedGpus.enabled (and $rebalancer.enabled (or $rebalancer.apply (eq $rebalancer.kind "None"))) }}
  # For the device plugin's lock, reservations and the acknowledgement of a move, which are annotations.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  {{- end }}
  {{- if .Values.sharedGpus.preemption }}
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}
  labels:
    {{- include "kube-extender.labels" (list $ "extender") | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $clusterName }}
subjects:
  - kind: ServiceAccount
    name: {{ include "kube-extender.fullname" . }}
    namespace: {{ quote .Release.Namespace }}
