# The smallest useful configuration, written by hand. docs/scheduler-config.md says what it gives up.
# It fits the chart installed in the namespace scheduler-lab with fullnameOverride=scheduler-extender,
# and the Secret scheduler-extender-client-tls mounted at /etc/extender-client.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
# For one replica. Left on, it would compete for the stock scheduler's Lease.
leaderElection:
  leaderElect: false
profiles:
  - schedulerName: custom-scheduler
extenders:
  - urlPrefix: https://scheduler-extender.scheduler-lab.svc:8443
    filterVerb: filter
    prioritizeVerb: prioritize
    weight: 1
    httpTimeout: 2s
    nodeCacheCapable: false
    ignorable: false
    enableHTTPS: true
    tlsConfig:
      caFile: /etc/extender-client/ca.crt
      certFile: /etc/extender-client/tls.crt
      keyFile: /etc/extender-client/tls.key
