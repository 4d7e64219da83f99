# Series in promtool's notation, a sample a minute, without the metric prefix and the release's labels.
# Those of the rebalancer begin with `rebalancer/`.
# Each case replaces some of the healthy ones; null removes one. The clock starts at the epoch.
healthy:
  leader{pod="a"}: 1+0x480
  leader{pod="b"}: 0+0x480
  cache_synced{pod="a"}: 1+0x480
  cache_stale{pod="a"}: 0+0x480
  cache_kind_stale{pod="a",kind="namespaces"}: 0+0x480
  cache_set_aside_objects{pod="a",kind="pods"}: 0+0x480
  last_request_timestamp_seconds{pod="a"}: 0+60x480
  last_request_timestamp_seconds{pod="b"}: 0+0x480
  request_duration_seconds_bucket{verb="filter",le="0.01"}: 0+100x480
  request_duration_seconds_bucket{verb="filter",le="1"}: 0+100x480
  request_duration_seconds_bucket{verb="filter",le="+Inf"}: 0+100x480
  binds_total{outcome="bound"}: 0+100x480
  binds_total{outcome="failed"}: 0+1x480
  certificate_expiry_timestamp_seconds{certificate="server"}: 2000000+0x480
  reload_failed{file="policy"}: 0+0x480
  plan_ahead_paused{pod="a"}: 0+0x480
  gpu_longest_wait_seconds{pod="a",size="5-8"}: 600+0x480
  gpu_installed{pod="a",model="H100"}: 64+0x480
  gpu_stranded{pod="a",model="H100"}: 4+0x480
  rebalancer/leader{pod="c"}: 1+0x480
  rebalancer/rebalance_rounds_total{outcome="done"}: 0+0.1x480
  rebalancer/rebalance_rounds_total{outcome="failed"}: 0+0x480

cases:
  all is well, though the standby is never called:
    at: 7h
  a job starves:
    series:
      gpu_longest_wait_seconds{pod="a",size="5-8"}: 21000+60x480
    fires: KubeExtenderJobStarving
  GPUs are stranded for an hour:
    at: 130m
    series:
      gpu_stranded{pod="a",model="H100"}: 8+0x60 0+0x420
  GPUs stay stranded through a change of leader:
    at: 130m
    series:
      gpu_stranded{pod="a",model="H100"}: 8+0x60 stale
      gpu_stranded{pod="b",model="H100"}: _x63 8+0x400
    fires: KubeExtenderGpusStranded
  a short change of leader:
    series:
      leader{pod="a"}: 1+0x28 0 0
  only standbys:
    fires: KubeExtenderNoLeader
    series:
      leader{pod="a"}: 0+0x480
  every replica is gone:
    fires: KubeExtenderNoLeader
    series:
      leader{pod="a"}: null
      leader{pod="b"}: null
  a stale cache:
    fires: KubeExtenderCacheStale
    series:
      cache_stale{pod="a"}: 0+0x10 1+0x30
  a first sync that never ends:
    fires: KubeExtenderCacheStale
    series:
      cache_synced{pod="a"}: 0+0x480
  namespaces cannot be watched:
    fires: KubeExtenderKindStale
    series:
      cache_kind_stale{pod="a",kind="namespaces"}: 0+0x10 1+0x30
  a pod is too large:
    fires: KubeExtenderObjectSetAside
    series:
      cache_set_aside_objects{pod="a",kind="pods"}: 0+0x10 1+0x30
  never called:
    fires: KubeExtenderNoCalls
    at: 7h
    series:
      last_request_timestamp_seconds{pod="a"}: 0+0x480
  restarted in a quiet hour:
    at: 7h
    series:
      last_request_timestamp_seconds{pod="a"}: 0+60x360 0+0x120
  slow filters:
    fires: KubeExtenderSlow
    series:
      request_duration_seconds_bucket{verb="filter",le="0.01"}: 0+50x480
  slow binds:
    series:
      request_duration_seconds_bucket{verb="bind",le="0.01"}: 0+0x480
      request_duration_seconds_bucket{verb="bind",le="1"}: 0+100x480
      request_duration_seconds_bucket{verb="bind",le="+Inf"}: 0+100x480
  failing binds:
    fires: KubeExtenderBindErrors
    series:
      binds_total{outcome="failed"}: 0+20x480
  lost races:
    series:
      binds_total{outcome="refused"}: 0+20x480
  a certificate with a week left:
    fires: KubeExtenderCertificateExpiring
    series:
      certificate_expiry_timestamp_seconds{certificate="server"}: 604800+0x480
  a refused policy:
    fires: KubeExtenderReloadFailed
    series:
      reload_failed{file="policy"}: 0+0x10 1+0x30
  planning ahead is tried again and again, in vain:
    fires: KubeExtenderPlanAheadPaused
    series:
      plan_ahead_paused{pod="a"}: 1+0x9 0 1+0x9 0 1+0x6 0 1+0x30
  one pause in planning ahead:
    series:
      plan_ahead_paused{pod="a"}: 0+0x10 1+0x9 0+0x30
  every round fails:
    fires: KubeExtenderRebalanceFailing
    at: 90m
    series:
      rebalancer/rebalance_rounds_total{outcome="done"}: 0+0x480
      rebalancer/rebalance_rounds_total{outcome="failed"}: 0+0.1x480
  no move is acknowledged:
    fires: KubeExtenderRebalanceFailing
    at: 90m
    series:
      rebalancer/rebalance_moves_total{outcome="failed"}: 0+0.1x480
  the rebalancer does not start:
    fires: KubeExtenderRebalanceFailing
    at: 90m
    series:
      rebalancer/rebalance_rounds_total{outcome="done"}: null
      rebalancer/rebalance_rounds_total{outcome="failed"}: null
  some rounds and moves fail while others succeed:
    at: 90m
    series:
      rebalancer/rebalance_rounds_total{outcome="failed"}: 0+0.1x480
      rebalancer/rebalance_moves_total{outcome="failed"}: 0+0.1x480
      rebalancer/rebalance_moves_total{outcome="moved"}: 0+0.1x480
  one bad move, and others that a budget refuses:
    at: 90m
    series:
      rebalancer/rebalance_moves_total{outcome="unready"}: 0+0x55 1+0x480
      rebalancer/rebalance_moves_total{outcome="skipped"}: 0+0.1x480
