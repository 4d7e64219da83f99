# Part of one card, on a node that runs HAMi's device plugin. See docs/shared-gpus.md.
apiVersion: v1
kind: Pod
metadata:
  name: notebook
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
          nvidia.com/gpumem: 4096  # MiB, with no unit
          nvidia.com/gpucores: 25  # percent
