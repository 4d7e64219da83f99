{{/*
As YAML; empty when it is off. `helm upgrade --reuse-values` from a release that had no webhook
brings none of its defaults, so they are repeated here.
*/}}
{{- define "kube-extender.webhook" -}}
{{- if (.Values.webhook).enabled -}}
{{ merge (deepCopy .Values.webhook) (dict "port" 10250 "timeoutSeconds" 3) | toYaml }}
{{- end -}}
{{- end }}

{{- define "kube-extender.webhookScheduler" -}}
{{- $builtIn := (include "kube-extender.builtInScheduler" . | fromYaml).name -}}
{{- $behind := include "kube-extender.behindSchedulers" . | fromYamlArray -}}
{{- $usual := .Values.scheduler.enabled | ternary .Values.scheduler.name $builtIn -}}
{{- $name := .Values.webhook.schedulerName | default $usual -}}
{{- if not (and $name (has $name (append $behind $builtIn))) -}}
{{- fail "webhook.schedulerName must name the chart's scheduler, the built-in one or one of behindSchedulers, or GPU pods would wait for a scheduler that does not exist" -}}
{{- end -}}
{{ $name }}
{{- end }}

{{- define "kube-extender.webhookNamespaces" -}}
{{- $webhook := .Values.webhook -}}
{{- $byName := "kubernetes.io/metadata.name" -}}
{{- $selector := dict -}}
{{- $terms := list (dict "key" $byName "operator" "NotIn" "values" (list "kube-system")) (include "kube-extender.notOptedOut" . | fromYaml) -}}
{{- if not $webhook.allNamespaces -}}
  {{- if not (or $webhook.namespaces $webhook.namespaceSelector) -}}
    {{- fail "webhook.enabled needs webhook.namespaces, webhook.namespaceSelector or webhook.allNamespaces" -}}
  {{- end -}}
  {{- $selector = deepCopy ($webhook.namespaceSelector | default dict) -}}
  {{- with $webhook.namespaces -}}
    {{- $terms = append $terms (dict "key" $byName "operator" "In" "values" .) -}}
  {{- end -}}
{{- end -}}
{{ set $selector "matchExpressions" (concat $terms ($selector.matchExpressions | default list)) | toYaml }}
{{- end }}

{{- define "kube-extender.notOptedOut" -}}
{key: kube-extender.io/webhook, operator: NotIn, values: [ignore]}
{{- end }}

{{/* Takes (list $ CA_AS_PEM). The CA is empty where something else injects it. */}}
{{- define "kube-extender.webhookConfiguration" -}}
{{- $ := first . -}}
{{- $webhook := include "kube-extender.webhook" $ | fromYaml -}}
{{- $name := include "kube-extender.fullname" $ -}}
{{- $annotations := $webhook.annotations | default dict -}}
{{- if eq $.Values.tls.source "certManager" -}}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s-server" $.Release.Namespace $name) -}}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}.{{ $.Release.Namespace }}
  labels:
    {{- include "kube-extender.labels" (list $ "webhook") | nindent 4 }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
  - name: scheduler.kube-extender.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: {{ $webhook.timeoutSeconds }}
    # A later webhook may add a GPU to the pod.
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: {{ $name }}-webhook
        namespace: {{ quote $.Release.Namespace }}
        port: {{ $webhook.port }}
        path: /mutate
      {{- with last . }}
      caBundle: {{ b64enc . }}
      {{- end }}
    namespaceSelector:
      {{- include "kube-extender.webhookNamespaces" $ | nindent 6 }}
    objectSelector:
      matchExpressions:
        - {{ include "kube-extender.notOptedOut" $ }}
    matchConditions:
      - name: not-our-own
        expression: >-
          !(request.namespace == {{ quote $.Release.Namespace }} && has(object.metadata.labels)
          && "app.kubernetes.io/instance" in object.metadata.labels
          && object.metadata.labels["app.kubernetes.io/instance"] == {{ quote $.Release.Name }})
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}
      # These are only warned of, since a warning about a pod would reach its controller and not its author.
      {{- $workloads := dict
        "apps" "deployments, statefulsets"
        "batch" "jobs, cronjobs"
        "jobset.x-k8s.io" "jobsets"
        "leaderworkerset.x-k8s.io" "leaderworkersets"
        "kubeflow.org" "pytorchjobs, tfjobs, mpijobs, jaxjobs, xgboostjobs, paddlejobs"
        "ray.io" "rayclusters, rayjobs, rayservices"
        "batch.volcano.sh" "jobs" }}
      {{- range $group, $resources := $workloads }}
      - operations: [CREATE, UPDATE]
        apiGroups: [{{ $group }}]
        apiVersions: ["*"]
        resources: [{{ $resources }}]
        scope: Namespaced
      {{- end }}
{{- end }}
