# Chart values for use with the cluster's own kube-scheduler; see docs/install.md.
scheduler:
  enabled: false

behindSchedulers: [default-scheduler]

# To place bursts faster, turn this on. docs/plan-ahead.md has its limits with --gpu-pods-only and --ignorable.
planAhead:
  enabled: false

service:
  # A static pod has no cluster DNS. Choose a free address low in the Service range.
  clusterIP: 10.96.0.44

networkPolicy:
  schedulers:
    # A static pod is on the host network, where no pod selector matches. Name your control-plane nodes.
    - ipBlock: {cidr: 192.0.2.0/24}
