# Reach two nodes, so that one may fail, then stay on those.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spread-enough-domains
spec:
  replicas: 4
  selector:
    matchLabels: {app: spread-enough-domains}
  template:
    metadata:
      labels: {app: spread-enough-domains}
      annotations:
        kube-extender.io/spread: |
          topologyKey: kubernetes.io/hostname
          enoughDomains: 2
    spec:
      schedulerName: kube-extender
      containers:
        - name: main
          image: nvidia/cuda:12.4.1-base-ubuntu22.04
          command: [sleep, infinity]
          resources:
            limits:
              nvidia.com/gpu: 1
