apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: even-load
    pluginConfig:
      - name: LowNodeUtilization
        args:
          thresholds: {cpu: 25, memory: 30, pods: 25}
          targetThresholds: {cpu: 70, memory: 75, pods: 70}
    plugins:
      balance:
        enabled: [LowNodeUtilization]
