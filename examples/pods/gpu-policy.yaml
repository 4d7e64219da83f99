# Each replica takes the node with the largest share of free GPUs, instead of packing.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-policy
spec:
  replicas: 2
  selector:
    matchLabels: {app: gpu-policy}
  template:
    metadata:
      labels: {app: gpu-policy}
      annotations:
        kube-extender.io/gpu-policy: spread
    spec:
      schedulerName: kube-extender
      containers:
        - name: main
          image: nvidia/cuda:12.4.1-base-ubuntu22.04
          command: [sleep, infinity]
          resources:
            limits:
              nvidia.com/gpu: 1
