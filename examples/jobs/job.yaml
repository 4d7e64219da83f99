# Four workers that start together or not at all. See docs/jobs.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    metadata:
      annotations:
        # No more than `parallelism`, or the gang would wait for pods that are never made.
        kube-extender.io/gang-size: "4"
    spec:
      schedulerName: kube-extender
      restartPolicy: Never
      containers:
        - name: worker
          image: nvidia/cuda:12.4.1-base-ubuntu22.04
          command: [nvidia-smi]
          resources:
            limits:
              nvidia.com/gpu: 8
