{{- if .Values.monitoring.prometheusRule.enabled }}
{{- $limits := .Values.monitoring.prometheusRule }}
{{- $ours := include "kube-extender.seriesSelector" . }}
{{- $release := printf "namespace: %q, release: %q" .Release.Namespace .Release.Name }}
{{- $runbook := $limits.runbookUrl | default "docs/runbook.md" }}
{{- $quiet := int $limits.noCallsSeconds }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "kube-extender.metadata" (list $ "metrics" "") | nindent 2 }}
    {{- with $limits.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: kube-extender
      rules:
        - alert: KubeExtenderNoLeader
          # With every replica down there is no series at all.
          expr: |
            (sum(kube_extender_leader{ {{- $ours -}} }) or vector(0)) < 1
          for: 2m
          labels: {severity: critical, {{ $release }}}
          annotations:
            summary: No replica leads, so pods that need the extender stay Pending.
            description: Check that the pods run, are scraped and can renew their Lease.
            runbook_url: {{ print $runbook "#kubeextendernoleader" | quote }}
        - alert: KubeExtenderCacheStale
          expr: |
            kube_extender_cache_stale{ {{- $ours -}} } == 1
              or kube_extender_cache_synced{ {{- $ours -}} } == 0
          for: 5m
          labels: {severity: warning, {{ $release }}}
          annotations:
            summary: A replica's view of the cluster is out of date.
            description: Its log says why it cannot list or watch.
            runbook_url: {{ print $runbook "#kubeextendercachestale" | quote }}
        - alert: KubeExtenderKindStale
          expr: |
            max by (kind) (kube_extender_cache_kind_stale{ {{- $ours -}} }) == 1
          for: 5m
          labels: {severity: warning, {{ $release }}}
          annotations:
            summary: One kind of object cannot be read, so the pods that need it stay Pending.
            description: The log says why. Check the extender's rights, and any conversion webhook.
            runbook_url: {{ print $runbook "#kubeextenderkindstale" | quote }}
        - alert: KubeExtenderObjectSetAside
          expr: |
            max by (kind) (kube_extender_cache_set_aside_objects{ {{- $ours -}} }) > 0
          for: 15m
          labels: {severity: warning, {{ $release }}}
          annotations:
            summary: An object is too large or cannot be read, so its node may be getting no pods.
            description: The log names the object and the cause.
            runbook_url: {{ print $runbook "#kubeextenderobjectsetaside" | quote }}
        {{- if or .Values.scheduler.enabled (not .Values.builtInScheduler.enabled) }}
        - alert: KubeExtenderNoCalls
          # Looking back over former pods keeps a restart in a quiet hour from firing this.
          expr: |
            time() - max(max_over_time(kube_extender_last_request_timestamp_seconds{ {{- $ours -}} }[{{ $quiet }}s]))
              > {{ $quiet }}
          for: 15m
          labels: {severity: warning, {{ $release }}}
          annotations:
            summary: kube-scheduler is not calling the extender.
            description: Check the pods' schedulerName, the scheduler's log and the NetworkPolicy.
            runbook_url: {{ print $runbook "#kubeextendernocalls" | quote }}
        {{- end }}
        {{- if include "kube-extender.plansAhead" . }}
        - alert: KubeExtenderPlanAheadPaused
          # A pause ends with a new try, so a lasting cause shows as many pauses with short gaps.
          expr: |
            max(avg_over_time(kube_extender_plan_ahead_paused{ {{- $ours -}} }[30m])) > 0.5
          for: 15m
          labels: {severity: warning, {{ $release }}}
          annotations:
            summary: Nominations are not being followed, so bursts of pods are placed more slowly.
            description: The log gives the cause after "stopped planning ahead".
            runbook_url: {{ print $runbook "#kubeextenderplanaheadpaused" | quote }}
        {{- end }}
        - alert: KubeExtenderJobStarving
          expr: |
            max by (size) (kube_extender_gpu_longest_wait_seconds{ {{- $ours -}} })
              > {{ $limits.starvingSeconds | default 21600 | int }}
          for: 5m
          labels: {severity: warning, {{ $release }}}
          annotations:
            summary: A job has waited too long for its GPUs.
            description: Run `kubectl extender explain` to see which, and what would let it start.
            runbook_url: {{ print $runbook "#kubeextenderjobstarving" | quote }}
        - alert: KubeExtenderGpusStranded
          # Looking back over a few minutes keeps a change of leader from starting the wait again.
          expr: |
            max by (model) (max_over_time(kube_extender_gpu_stranded{ {{- $ours -}} }[5m]))
              / max by (model) (max_over_time(kube_extender_gpu_installed{ {{- $ours -}} }[5m]))
              > {{ $limits.strandedPercent | default 10 }} / 100
          for: 2h
          labels: {severity: warning, {{ $release }}}
          annotations:
            summary: Many GPUs of one model have been idle and unusable for hours.
            description: Run `kubectl extender top` to see the nodes, and what strands their GPUs.
            runbook_url: {{ print $runbook "#kubeextendergpusstranded" | quote }}
        - alert: KubeExtenderSlow
          # Bind waits for the API server, and other pods do not wait for bind.
          expr: |
            histogram_quantile(0.99, sum by (verb, le) (
              rate(kube_extender_request_duration_seconds_bucket{ {{- $ours -}} ,verb!="bind"}[5m])
            )) > {{ $limits.latencySeconds }}
          for: 10m
          labels: {severity: warning, {{ $release }}}
          annotations:
            summary: Slow answers are holding up every pod in the scheduler's queue.
            description: Check for CPU throttling, and that the scheduler sends names rather than whole nodes.
            runbook_url: {{ print $runbook "#kubeextenderslow" | quote }}
        - alert: KubeExtenderBindErrors
          # A refused bind is a lost race, which kube-scheduler retries.
          expr: |
            sum(rate(kube_extender_binds_total{ {{- $ours -}} ,outcome="failed"}[10m]))
              / sum(rate(kube_extender_binds_total{ {{- $ours -}} }[10m])) > 0.05
          for: 10m
          labels: {severity: warning, {{ $release }}}
          annotations:
            summary: More than 5% of binds fail.
            description: The events of the Pending pods carry the API server's answer.
            runbook_url: {{ print $runbook "#kubeextenderbinderrors" | quote }}
        - alert: KubeExtenderCertificateExpiring
          expr: |
            min by (certificate) (kube_extender_certificate_expiry_timestamp_seconds{ {{- $ours -}} }) - time()
              < {{ int $limits.certificateDays }} * 86400
          for: 15m
          labels: {severity: warning, {{ $release }}}
          annotations:
            summary: A certificate expires soon, and scheduling stops when it does.
            description: Renew the server and client certificates together.
            runbook_url: {{ print $runbook "#kubeextendercertificateexpiring" | quote }}
        - alert: KubeExtenderReloadFailed
          expr: |
            max by (file) (kube_extender_reload_failed{ {{- $ours -}} }) == 1
          for: 5m
          labels: {severity: warning, {{ $release }}}
          annotations:
            summary: A new policy or certificate was refused, and the old one is still in use.
            description: The log names the fault. Mend it before a pod restarts, as that pod would not start.
            runbook_url: {{ print $runbook "#kubeextenderreloadfailed" | quote }}
        {{- if eq (include "kube-extender.rebalancerKind" .) "Deployment" }}
        {{- $its := include "kube-extender.rebalancerSeriesSelector" . }}
        {{- $window := add (include "kube-extender.rebalancerIntervalSeconds" .) 1800 }}
        - alert: KubeExtenderRebalanceFailing
          # The window spans a pause and a slow round. One bad round has left it before `for` has passed.
          expr: |
            (
              sum(increase(kube_extender_rebalance_rounds_total{ {{- $its -}} ,outcome="failed"}[{{ $window }}s])) > 0
                unless sum(increase(kube_extender_rebalance_rounds_total{ {{- $its -}} ,outcome="done"}[{{ $window }}s])) > 0
            ) or (
              sum(increase(kube_extender_rebalance_moves_total{ {{- $its -}} ,outcome!~"moved|skipped"}[{{ $window }}s])) > 0
                unless sum(increase(kube_extender_rebalance_moves_total{ {{- $its -}} ,outcome="moved"}[{{ $window }}s])) > 0
            ) or absent(sum(kube_extender_rebalance_rounds_total{ {{- $its -}} }))
          for: {{ mul 2 $window }}s
          labels: {severity: warning, {{ $release }}}
          annotations:
            summary: The rebalancer's rounds or moves keep failing, or it is not running.
            description: Its log gives the cause of each failure, and names any fault in its policy.
            runbook_url: {{ print $runbook "#kubeextenderrebalancefailing" | quote }}
        {{- end }}
{{- end }}
