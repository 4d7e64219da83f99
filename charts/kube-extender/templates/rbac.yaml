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
  # To count the devices of Dynamic Resource Allocation. Only kube-scheduler allocates them.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates, devicetaintrules]
    verbs: [get, list, watch]
  # For the size of a job.
  - apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch]
  # So that a job's room is planned and held only where its volumes can be used.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  # For the annotation that makes kube-scheduler retry a refused pod, and for the leader label.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  {{- $rebalancer := .Values.rebalancer }}
  {{- $moves := and $rebalancer.enabled (or $rebalancer.apply (eq $rebalancer.kind "None")) }}
  {{- $evicts := or .Values.evictFor .Values.sharedGpus.preemption }}
  {{- $holdsRoom := include "kube-extender.holdsRoom" . }}
  {{- if or $holdsRoom $evicts $moves .Values.sharedGpus.enabled }}
  # For annotations: held room, reservations, the acknowledgement of a move, and the device plugin's lock.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  {{- end }}
  {{- if or $holdsRoom $evicts (include "kube-extender.startsGangs" .) }}
  # To tell a job why it waits, and a victim why it was evicted.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- end }}
  {{- if or (include "kube-extender.plansAhead" .) (.Values.policy).teams }}
  # To nominate queued pods, and to withdraw the nomination of one that another team's guarantee keeps from preempting.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  {{- end }}
  {{- if $evicts }}
  - apiGroups: [""]
    resources: [pods/eviction]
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
