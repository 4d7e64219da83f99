# Two workers that start together or not at all. For the built-in scheduler; see also examples/jobs.
apiVersion: batch/v1
kind: Job
metadata:
  name: gang
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels:
        app: gang
        pod-group.scheduling.sigs.k8s.io: gang
        pod-group.scheduling.sigs.k8s.io/min-available: "2"
    spec:
      schedulerName: kube-extender-built-in
      restartPolicy: Never
      containers:
        - name: worker
          image: nvidia/cuda:12.4.1-base-ubuntu22.04
          command: [nvidia-smi]
          resources:
            limits:
              nvidia.com/gpu: 2
