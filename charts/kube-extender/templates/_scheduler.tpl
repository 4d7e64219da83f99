{{/* A test holds this equal to what `kube-extender scheduler-config` prints. */}}
{{- define "kube-extender.recommendedSchedulerConfig" -}}
{{- $scheduler := .Values.scheduler -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {qps: 300, burst: 600}
leaderElection:
  leaderElect: true
  resourceName: {{ include "kube-extender.fullname" . }}-scheduler
  resourceNamespace: {{ quote .Release.Namespace }}
percentageOfNodesToScore: {{ $scheduler.percentageOfNodesToScore }}
profiles:
  - schedulerName: {{ quote $scheduler.name }}
    pluginConfig:
      - name: DefaultPreemption
        args:
          minCandidateNodesPercentage: {{ $scheduler.minCandidateNodesPercentage }}
      {{- if .Values.sharedGpus.enabled }}
      {{- if or $scheduler.ignorable $scheduler.noBind }}
      {{- fail "sharedGpus.enabled needs the extender's bind, so it excludes scheduler.ignorable and scheduler.noBind" }}
      {{- end }}
      - name: NodeResourcesFit
        args:
          ignoredResources:
            - nvidia.com/gpumem
            - nvidia.com/gpumem-percentage
            - nvidia.com/gpucores
            - nvidia.com/priority
      {{- end }}
extenders:
  - urlPrefix: https://{{ include "kube-extender.host" . }}:{{ .Values.service.port }}
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    {{- if not $scheduler.noBind }}
    bindVerb: bind
    {{- end }}
    weight: {{ int $scheduler.weight }}
    nodeCacheCapable: {{ not $scheduler.fullNodes }}
    ignorable: {{ $scheduler.ignorable }}
    httpTimeout: {{ $scheduler.timeoutSeconds }}s
    enableHTTPS: true
    tlsConfig:
      caFile: /etc/extender-client/ca.crt
      certFile: /etc/extender-client/tls.crt
      keyFile: /etc/extender-client/tls.key
{{- end }}

{{- define "kube-extender.schedulerConfig" -}}
{{- $recommended := include "kube-extender.recommendedSchedulerConfig" . | fromYaml -}}
{{- $config := mergeOverwrite $recommended .Values.scheduler.extraConfig -}}
{{- range $config.profiles -}}
{{- if eq (.schedulerName | default "default-scheduler") "default-scheduler" -}}
{{- fail "the chart's scheduler must not be named default-scheduler: it would race the cluster's own for every pod. To extend that one, see the kubeadm section of docs/install.md" -}}
{{- end -}}
{{- end -}}
{{ toYaml $config }}
{{- end }}

{{/*
Empty when it is off. A planned node is final, which would overrule a lower weight or a second extender,
and only the preempt verb keeps a nomination from causing an eviction. So `auto` needs a configuration that it knows.
kube-scheduler 1.32 cannot be made to retry a pod that a nomination has turned away.
*/}}
{{- define "kube-extender.plansAhead" -}}
{{- $scheduler := .Values.scheduler -}}
{{- $wish := (.Values.planAhead).enabled | toString -}}
{{- $isKnown := and $scheduler.enabled (not .Values.behindSchedulers) (not ($scheduler.extraConfig).extenders) -}}
{{- $retries := not (hasPrefix "v1.32." (include "kube-extender.schedulerVersion" .)) -}}
{{- if or (eq $wish "true") (and (eq $wish "auto") $isKnown $retries (ge (int $scheduler.weight) 100)) }}true{{ end -}}
{{- end }}

{{/* Upstream publishes no image for a vendor's suffix: v1.33.5-eks-113cf36, v1.33.5+k3s1. */}}
{{- define "kube-extender.schedulerVersion" -}}
{{- $pattern := "[0-9]+\\.[0-9]+\\.[0-9]+" -}}
{{- $cluster := semver .Capabilities.KubeVersion.Version -}}
v{{ regexFind $pattern .Values.scheduler.image.tag | default (printf "%d.%d.%d" $cluster.Major $cluster.Minor $cluster.Patch) }}
{{- end }}
