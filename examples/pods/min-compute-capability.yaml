# Hopper or later.
apiVersion: v1
kind: Pod
metadata:
  name: min-compute-capability
  annotations:
    kube-extender.io/min-compute-capability: "9.0"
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
