# A leader and two workers that start together. Needs the LeaderWorkerSet controller.
# That puts `size` on each pod, so no annotation is needed. Each of `replicas` is a gang of its own.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: serve
spec:
  replicas: 1
  # The default. With LeaderReady the workers do not exist yet, so the leader starts alone.
  startupPolicy: LeaderCreated
  leaderWorkerTemplate:
    size: 3
    leaderTemplate:
      spec:
        schedulerName: kube-extender
        containers:
          - name: leader
            image: nvidia/cuda:12.4.1-base-ubuntu22.04
            command: [sleep, infinity]
            resources:
              limits:
                nvidia.com/gpu: 8
    workerTemplate:
      spec:
        schedulerName: kube-extender
        containers:
          - name: worker
            image: nvidia/cuda:12.4.1-base-ubuntu22.04
            command: [sleep, infinity]
            resources:
              limits:
                nvidia.com/gpu: 8
