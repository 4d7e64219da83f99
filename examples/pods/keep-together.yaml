# Four workers in one NVLink domain if one has room for all, or else in one zone.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completions: 4
  parallelism: 4
  template:
    metadata:
      annotations:
        kube-extender.io/keep-together: nvidia.com/gpu.clique, topology.kubernetes.io/zone
        kube-extender.io/job-size: "4"  # a Job does not put its size on its pods
    spec:
      schedulerName: kube-extender
      restartPolicy: Never
      containers:
        - name: worker
          image: nvidia/cuda:12.4.1-base-ubuntu22.04
          command: [nvidia-smi]
          resources:
            limits:
              nvidia.com/gpu: 2
