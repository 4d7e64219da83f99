# A driver and two Jobs of two workers: five pods that start together. Needs the JobSet controller.
# The size counts the pods of all its Jobs. Do not order those with `dependsOn` or an InOrder
# `startupPolicy`: the first would wait for pods that are made only once it runs.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: pretrain
spec:
  replicatedJobs:
    - name: driver
      replicas: 1
      template:
        spec:
          completions: 1
          parallelism: 1
          backoffLimit: 0
          template:
            metadata:
              annotations:
                kube-extender.io/gang-size: "5"
            spec:
              schedulerName: kube-extender
              restartPolicy: Never
              containers:
                - name: driver
                  image: nvidia/cuda:12.4.1-base-ubuntu22.04
                  command: [sleep, "10"]
    - name: workers
      replicas: 2
      template:
        spec:
          completions: 2
          parallelism: 2
          backoffLimit: 0
          template:
            metadata:
              annotations:
                kube-extender.io/gang-size: "5"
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
