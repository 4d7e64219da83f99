apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
maxNoOfPodsToEvictTotal: 20
profiles:
  - name: gpus
    pluginConfig:
      - name: DefaultEvictor
        args:
          podProtections:
            # Most GPU pods mount an emptyDir as /dev/shm, which would protect them all.
            defaultDisabled: [PodsWithLocalStorage]
      - name: DefragmentGPUs
    plugins:
      balance:
        enabled: [DefragmentGPUs]
