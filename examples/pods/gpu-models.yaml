# An H100 if one is free, or else an A100, and nothing else.
apiVersion: v1
kind: Pod
metadata:
  name: gpu-models
  annotations:
    kube-extender.io/gpu-models: H100, A100
spec:
  schedulerName: kube-extender
  restartPolicy: Never
  containers:
    - name: main
      image: nvidia/cuda:12.4.1-base-ubuntu22.04
      command: [nvidia-smi]
      resources:
        limits:
          nvidia.com/gpu: 1
