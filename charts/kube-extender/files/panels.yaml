# The dashboard, three panels to a row. $ours stands for the label matchers of the release.
panels:
  - title: Share of GPUs allocated
    query: >-
      sum by (model) (kube_extender_gpu_allocated{$ours})
      / sum by (model) (kube_extender_gpu_installed{$ours})
    legend: "{{model}}"
    unit: percentunit
  - title: Free GPUs
    query: sum by (model) (kube_extender_gpu_free{$ours})
    legend: "{{model}}"
    unit: short
  - title: Largest pod that fits, in GPUs
    query: max by (model) (kube_extender_gpu_largest_fit{$ours})
    legend: "{{model}}"
    unit: short
  - title: Stranded GPUs
    query: sum by (model) (kube_extender_gpu_stranded{$ours})
    legend: "{{model}}"
    unit: short
  - title: Idle GPUs held for waiting jobs
    query: sum by (model) (kube_extender_gpu_held{$ours})
    legend: "{{model}}"
    unit: short
  - title: GPU pods evicted, per hour
    query: sum by (cause) (increase(kube_extender_gpu_evictions_total{$ours}[1h]))
    legend: "{{cause}}"
    unit: short
  - title: Waiting jobs, by GPUs
    query: sum by (size) (kube_extender_waiting_jobs{$ours})
    legend: "{{size}}"
    unit: short
  - title: GPUs that waiting jobs ask for, by job size
    query: sum by (size) (kube_extender_gpu_waiting{$ours})
    legend: "{{size}}"
    unit: short
  - title: Longest wait so far, by GPUs
    query: max by (size) (kube_extender_gpu_longest_wait_seconds{$ours})
    legend: "{{size}}"
    unit: s
  - title: Mean time to start in the last hour, by GPUs
    query: >-
      sum by (size) (rate(kube_extender_job_wait_seconds_sum{$ours}[1h]))
      / sum by (size) (rate(kube_extender_job_wait_seconds_count{$ours}[1h]))
    legend: "{{size}}"
    unit: s
  - title: GPUs that teams use
    query: sum by (team, model) (kube_extender_gpu_team_used{$ours}) > 0
    legend: "{{team}} {{model}}"
    unit: short
  - title: GPUs that teams borrow beyond their guarantees
    query: sum by (team, model) (kube_extender_gpu_team_borrowed{$ours}) > 0
    legend: "{{team}} {{model}}"
    unit: short
  - title: GPUs that teams wait for
    query: sum by (team, model) (kube_extender_gpu_team_waiting{$ours}) > 0
    legend: "{{team}} {{model}}"
    unit: short
  - title: Calls
    query: sum by (verb, outcome) (rate(kube_extender_requests_total{$ours}[5m]))
    legend: "{{verb}} {{outcome}}"
    unit: reqps
  - title: Latency, median
    query: histogram_quantile(0.5, sum by (verb, le) (rate(kube_extender_request_duration_seconds_bucket{$ours}[5m])))
    legend: "{{verb}}"
    unit: s
  - title: Latency, 99th percentile
    query: histogram_quantile(0.99, sum by (verb, le) (rate(kube_extender_request_duration_seconds_bucket{$ours}[5m])))
    legend: "{{verb}}"
    unit: s
  - title: Binds
    query: sum by (outcome) (rate(kube_extender_binds_total{$ours}[5m]))
    legend: "{{outcome}}"
    unit: ops
  - title: Placements in flight
    query: sum by (state) (kube_extender_holds{$ours})
    legend: "{{state}}"
    unit: short
  - title: Share of nominations followed
    query: >-
      sum(rate(kube_extender_nominations_total{$ours,outcome="followed"}[15m]))
      / sum(rate(kube_extender_nominations_total{$ours}[15m]))
    legend: followed
    unit: percentunit
  - title: Refused pods nudged
    query: sum(rate(kube_extender_nudges_total{$ours}[5m]))
    legend: nudges
    unit: ops
  - title: Gang plans dropped, per hour
    query: sum(increase(kube_extender_gang_plans_dropped_total{$ours}[1h]))
    legend: plans
    unit: short
  - title: Cached objects
    query: max by (kind) (kube_extender_cache_objects{$ours})
    legend: "{{kind}}"
    unit: short
  - title: Cache age
    query: max by (kind) (kube_extender_cache_age_seconds{$ours})
    legend: "{{kind}}"
    unit: s
  - title: Relists per hour
    query: sum by (kind) (increase(kube_extender_cache_relists_total{$ours}[1h]))
    legend: "{{kind}}"
    unit: short
  - title: Objects that a relist corrected, per hour
    query: sum by (kind) (increase(kube_extender_cache_drift_total{$ours}[1h]))
    legend: "{{kind}}"
    unit: short
  - title: API server requests
    query: sum by (method, code) (rate(kube_extender_api_requests_total{$ours}[5m]))
    legend: "{{method}} {{code}}"
    unit: reqps
  - title: Shadow decisions
    query: sum by (outcome) (rate(kube_extender_shadow_decisions_total{$ours}[5m]))
    legend: "{{outcome}}"
    unit: ops
  - title: Leader
    query: kube_extender_leader{$ours}
    legend: "{{pod}}"
    unit: short
  - title: Memory
    query: process_resident_memory_bytes{$ours}
    legend: "{{pod}}"
    unit: bytes
  - title: CPU, of the one core it can use
    query: rate(process_cpu_seconds_total{$ours}[5m])
    legend: "{{pod}}"
    unit: percentunit
