# 17 of 24 GPUs are idle, and an 8-GPU pod is Pending.
kind: List
items:
  - kind: Node
    metadata: {name: gpu-1}
    status: {allocatable: {cpu: "96", memory: 1Ti, pods: "110", nvidia.com/gpu: "8"}}
  - kind: Node
    metadata: {name: gpu-2}
    status: {allocatable: {cpu: "96", memory: 1Ti, pods: "110", nvidia.com/gpu: "8"}}
  - kind: Node
    metadata: {name: gpu-3}
    status: {allocatable: {cpu: "96", memory: 1Ti, pods: "110", nvidia.com/gpu: "8"}}
  - kind: Pod
    metadata: {name: serve-a, ownerReferences: &owner [{kind: ReplicaSet, name: serve, controller: true}]}
    spec:
      nodeName: gpu-1
      schedulerName: kube-extender
      containers: &one-gpu [{name: main, resources: {limits: {nvidia.com/gpu: "1"}}}]
  - kind: Pod
    metadata: {name: serve-b, ownerReferences: *owner}
    spec:
      nodeName: gpu-1
      schedulerName: kube-extender
      containers: *one-gpu
  - kind: Pod
    metadata: {name: serve-c, ownerReferences: *owner}
    spec:
      nodeName: gpu-1
      schedulerName: kube-extender
      containers: *one-gpu
  - kind: Pod
    metadata: {name: serve-d, ownerReferences: *owner}
    spec:
      nodeName: gpu-2
      schedulerName: kube-extender
      containers: *one-gpu
  - kind: Pod
    metadata: {name: serve-e, ownerReferences: *owner}
    spec:
      nodeName: gpu-2
      schedulerName: kube-extender
      containers: *one-gpu
  - kind: Pod
    metadata: {name: serve-f, ownerReferences: *owner}
    spec:
      nodeName: gpu-3
      schedulerName: kube-extender
      containers: *one-gpu
  - kind: Pod
    metadata: {name: serve-g, ownerReferences: *owner}
    spec:
      nodeName: gpu-3
      schedulerName: kube-extender
      containers: *one-gpu
  - kind: Pod
    metadata: {name: train}
    spec:
      schedulerName: kube-extender
      containers: [{name: main, resources: {limits: {nvidia.com/gpu: "8"}}}]
