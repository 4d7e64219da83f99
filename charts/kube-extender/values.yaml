nameOverride: ""
fullnameOverride: ""

image:
  # No registry carries this image: build it, push it, and name it here.
  repository: kube-extender
  # Default: the chart's appVersion.
  tag: ""
  # sha256:...; wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica leads and answers; the others keep a warm cache.
replicaCount: 2

# advise: rank the nodes for kube-scheduler. decide: offer it only the winner, which is faster.
mode: advise

# Nominate nodes for queued pods, so that kube-scheduler need not search. See docs/plan-ahead.md.
planAhead:
  # true, false or auto. auto: if the chart's scheduler is the only one, is not version 1.32, and has the
  # chart's weight and extenders. Grants the right to patch the status of any pod.
  enabled: auto
  # In a smaller cluster nodes are planned but not nominated, since a search costs less than the write.
  minNodes: 300

# Keys of the policy file, such as `enforcement: shadow`. A change applies without a restart.
# Gangs start whole unless `gangs: {enabled: false}`. Room is held for large jobs that have waited unless
# `queueing: {holdAfter: never}`. Either grants the right to create Events, and held room that to patch nodes.
policy: {}

# Each schedulerName whose kube-scheduler calls the extender, besides the chart's own: [default-scheduler]
# with kubeadm. The extender plans for their waiting jobs before it is asked about them.
behindSchedulers: []

# Send GPU pods and the rest of their gangs to our scheduler, with no edit to a workload. See docs/webhook.md.
webhook:
  enabled: false
  # Where it acts. Give one of these three. kube-system and the release's own pods are always left out.
  namespaces: []
  namespaceSelector: {}
  allNamespaces: false
  # Default: scheduler.name, or else builtInScheduler.name.
  schedulerName: ""
  # On a private GKE cluster, the control plane can reach only 10250 and 443 unless you open another.
  port: 10250
  # After this long the pod is created without us, and stays on the default scheduler.
  timeoutSeconds: 3
  # For tls.source existingSecret: the CA as PEM. Default: ca.crt of the Secret, which `helm template` cannot see.
  caBundle: ""
  # For the MutatingWebhookConfiguration, such as cert-manager.io/inject-ca-from in place of caBundle.
  annotations: {}

# Evict lower priorities for `gangs` (see docs/jobs.md), for the DRA devices of a pod's `claims`, or for `shares`
# of a card (needs sharedGpus.enabled). With `teams`, evict borrowers so that a team gets its guarantee back
# (see docs/teams.md). Grants the rights to evict any pod and to patch nodes.
# `policy.eviction` limits the evictions for gangs, claims and teams.
evictFor: []

# Share cards on the nodes that run HAMi's device plugin. See docs/shared-gpus.md.
sharedGpus:
  # Grants the right to patch nodes, for the plugin's lock.
  enabled: false
  # Evict lower priorities to free part of a card, as `evictFor: [shares]` does.
  preemption: false

# A label selector that confines this release to one pool of nodes, such as "pool in (train)".
# Give each such release its own scheduler.name. For where the extender itself runs, see nodeSelector.
nodePool: ""

logLevel: info
# "::" on an IPv6 cluster.
listenAddress: 0.0.0.0
# Further arguments and variables for `kube-extender serve`.
extraArgs: []
extraEnv: []

# The limit covers 5,000 nodes and 150,000 pods; at that size request 600Mi.
# There is no CPU limit, because throttling would delay every scheduling decision.
resources:
  requests:
    cpu: 250m
    memory: 256Mi
  limits:
    memory: 1Gi

service:
  port: 8443
  # Pin the address for a scheduler on the host network, which has no cluster DNS.
  clusterIP: ""

tls:
  # helm: generated on install and kept across upgrades. Not for Argo CD or `helm template`,
  #   which cannot see the Secrets and so make a new CA on every render.
  # certManager: issued and renewed by cert-manager.
  # existingSecret: two Secrets of your own.
  source: helm
  # Only a client certificate with one of these common names reaches a verb. The chart issues the first.
  clientNames: [kube-scheduler]
  # Names and IPv4 or IPv6 addresses for the server certificate, besides the Service's and loopback.
  extraHosts: []
  helm:
    # An upgrade in the second half of this time renews the leaves under the same CA.
    leafDays: 1095
  certManager:
    # A CA Issuer, such as {kind: Issuer, name: my-ca}. Default: the chart makes one of its own.
    # Whoever can get a certificate from it can bind pods, so do not share it.
    issuerRef: {}
    leafDuration: 2160h
  # Each holds ca.crt, tls.crt and tls.key. Only the chart's scheduler needs the client one.
  existingSecret:
    server: ""
    client: ""

# A second kube-scheduler, for pods that ask for it by name. Turn it off to use a scheduler of your own.
scheduler:
  enabled: true
  # The schedulerName that pods set.
  name: kube-extender
  replicaCount: 2
  image:
    repository: registry.k8s.io/kube-scheduler
    # Default: the cluster's version at the time of the install or upgrade.
    tag: ""
    digest: ""
    pullPolicy: IfNotPresent
  # docs/scheduler-config.md gives the gain and the cost of these seven.
  weight: 100
  percentageOfNodesToScore: 100
  minCandidateNodesPercentage: 100
  timeoutSeconds: 5
  fullNodes: false
  ignorable: false
  noBind: false
  # Merged over the KubeSchedulerConfiguration, such as {clientConnection: {qps: 100, burst: 200}}.
  # A list replaces the chart's list.
  extraConfig: {}
  # Repeat here any --feature-gates for DRA that the cluster's own kube-scheduler has.
  extraArgs: []
  resources:
    requests:
      cpu: 100m
      memory: 256Mi

# The extender's own scheduler, which needs no kube-scheduler. docs/scheduler.md gives its limits.
builtInScheduler:
  enabled: false
  # The schedulerName that pods set. It must differ from scheduler.name, unless that scheduler is off.
  name: kube-extender-built-in
  # Grants the right to delete any pod, while this scheduler or the rescue is on.
  preemption: true
  # Place a kube-scheduler's pods while its Lease has expired. Works with `enabled: false` too.
  rescue:
    enabled: false
    # Default: scheduler.name.
    schedulerName: ""
    # NAMESPACE/NAME. Known without this for the chart's scheduler and for default-scheduler.
    lease: ""

# Moves running pods as a DeschedulerPolicy calls for. See docs/rebalancing.md.
rebalancer:
  enabled: false
  # CronJob: a round on each `schedule`. Deployment: a round after each `interval`, with metrics.
  # None: runs nothing, but lets the extender acknowledge the moves of your own `rebalance --apply`.
  kind: CronJob
  # Grants the rights to evict any pod and to patch nodes. Without it, plans are only logged.
  apply: false
  # The body of a DeschedulerPolicy, with at least one of `profiles`. apiVersion and kind are filled in.
  policy: {}
  # In place of `policy`: a ConfigMap in the release's namespace, with the key policy.yaml.
  existingConfigMap: ""
  # NAMESPACE/NAME of the Secret in that ConfigMap's authToken, if any. Grants the right to read it.
  tokenSecret: ""
  schedule: "*/10 * * * *"
  # Ends a CronJob's run that is stuck, as it would hold up all later ones.
  activeDeadlineSeconds: 7200
  interval: 10m
  # Keep spread when a ReplicaSet shrinks. Needs `apply`, and grants the right to patch any pod.
  deletionCosts: false
  # Each schedulerName whose scheduler calls the extender. Default: the chart's, and the built-in one.
  steeredSchedulers: []
  # Further arguments for `kube-extender rebalance`.
  extraArgs: []
  # At 150,000 pods it needs up to 1.7Gi; request that.
  resources:
    requests:
      cpu: 100m
      memory: 256Mi
    limits:
      memory: 3Gi

# From here to securityContext, values apply to all the chart's pods.

# Set a high one in production, so that a full cluster still makes room for these pods.
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# For the extender and the scheduler.
podDisruptionBudget:
  enabled: true

# Ingress to the extender and the rebalancer. Both lists hold NetworkPolicy peers.
networkPolicy:
  enabled: true
  # Who may call the verbs, besides the chart's scheduler. A static pod is on the host network and needs
  # an ipBlock. With no scheduler in the chart and none here, mutual TLS alone guards the port.
  schedulers: []
  # Who may read the metrics and probes, which hold no cluster data. Default: anyone.
  scrapers: []

monitoring:
  # The label matchers that pick this release's series. Default: those that the ServiceMonitor gives.
  # The first must leave out the rebalancer, which serves the same names and would pass for a leader.
  selector: ""
  rebalancerSelector: ""
  # This and prometheusRule need the Prometheus Operator; `labels` are those that your Prometheus selects.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  prometheusRule:
    enabled: false
    labels: {}
    # Longer than the cluster ever goes without a pod for this scheduler.
    noCallsSeconds: 21600
    latencySeconds: 0.25
    certificateDays: 14
    # A job that has waited this long is starving.
    starvingSeconds: 21600
    # Of one model's GPUs, for two hours.
    strandedPercent: 10
    # Where your people read docs/runbook.md. Each alert links to its own entry there.
    runbookUrl: docs/runbook.md
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
