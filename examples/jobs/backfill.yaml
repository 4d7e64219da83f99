# A short job, which may use room that is held for a large one if it will end before that one can start.
apiVersion: batch/v1
kind: Job
metadata:
  name: evaluate
spec:
  backoffLimit: 0
  template:
    spec:
      schedulerName: kube-extender
      # In the pod's spec: the Job's own field of this name does not reach its pods.
      # The kubelet stops the pod after this long.
      activeDeadlineSeconds: 600
      restartPolicy: Never
      containers:
        - name: main
          image: nvidia/cuda:12.4.1-base-ubuntu22.04
          command: [nvidia-smi]
          resources:
            limits:
              nvidia.com/gpu: 1
