# Even over the zones that have GPUs, and packed within each. A zone with none does not count.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spread-max-skew
spec:
  replicas: 4
  selector:
    matchLabels: {app: spread-max-skew}
  template:
    metadata:
      labels: {app: spread-max-skew}
      annotations:
        kube-extender.io/spread: |
          topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
    spec:
      schedulerName: kube-extender
      containers:
        - name: main
          image: nvidia/cuda:12.4.1-base-ubuntu22.04
          command: [sleep, infinity]
          resources:
            limits:
              nvidia.com/gpu: 1
