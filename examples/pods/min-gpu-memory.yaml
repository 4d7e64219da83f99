# The smallest card that has at least 20 GiB.
apiVersion: v1
kind: Pod
metadata:
  name: min-gpu-memory
  annotations:
    kube-extender.io/min-gpu-memory: 20Gi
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
