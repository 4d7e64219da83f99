# The cluster of `kube-extender demo` and of the request fixtures.
apiVersion: v1
kind: List
items:
  - kind: Node
    metadata:
      name: gpu-node
      labels: {training.example.com/gpu-memory-mib: "16384"}
    status:
      allocatable: {nvidia.com/gpu: "1"}
  - kind: Node
    metadata:
      name: h100-a
      labels:
        topology.kubernetes.io/zone: zone-a
        nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
        nvidia.com/gpu.memory: "81559"
        nvidia.com/gpu.compute.major: "9"
        nvidia.com/gpu.compute.minor: "0"
    status:
      allocatable: {cpu: "96", memory: 1Ti, pods: "110", nvidia.com/gpu: "8"}
  - kind: Node
    metadata:
      name: h100-b
      labels:
        topology.kubernetes.io/zone: zone-b
        nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
        nvidia.com/gpu.memory: "81559"
        nvidia.com/gpu.compute.major: "9"
        nvidia.com/gpu.compute.minor: "0"
    status:
      allocatable: {cpu: "96", memory: 1Ti, pods: "110", nvidia.com/gpu: "8"}
  - kind: Node
    metadata:
      name: l4-c
      labels:
        topology.kubernetes.io/zone: zone-c
        nvidia.com/gpu.product: NVIDIA-L4
        nvidia.com/gpu.memory: "23034"
        nvidia.com/gpu.compute.major: "8"
        nvidia.com/gpu.compute.minor: "9"
    status:
      allocatable: {cpu: "48", memory: 192Gi, pods: "110", nvidia.com/gpu: "4"}
  - kind: Node
    metadata:
      name: cpu-a
      labels: {topology.kubernetes.io/zone: zone-a}
    status:
      allocatable: {cpu: "16", memory: 64Gi, pods: "110"}
  - kind: Node
    metadata:
      name: cpu-b
      labels: {topology.kubernetes.io/zone: zone-b}
    status:
      allocatable: {cpu: "16", memory: 64Gi, pods: "110"}
  - kind: Node
    metadata:
      name: cpu-c
      labels: {topology.kubernetes.io/zone: zone-c}
    status:
      allocatable: {cpu: "16", memory: 64Gi, pods: "110"}

  # Running.
  - kind: Pod
    metadata: {name: notebook, namespace: default, uid: uid-notebook}
    spec:
      nodeName: h100-b
      priority: 10
      containers: [{name: main, resources: {limits: {cpu: "8", nvidia.com/gpu: "1"}}}]
  - kind: Pod
    metadata: {name: sweep, namespace: default, uid: uid-sweep}
    spec:
      nodeName: h100-b
      containers: [{name: main, resources: {limits: {cpu: "16", nvidia.com/gpu: "2"}}}]
  - kind: Pod
    metadata: {name: transcode, namespace: default, uid: uid-transcode}
    spec:
      nodeName: l4-c
      containers: [{name: main, resources: {limits: {cpu: "8", nvidia.com/gpu: "1"}}}]
  - {kind: Pod, metadata: {name: web-1, labels: {app: web}}, spec: {nodeName: cpu-a}}
  - {kind: Pod, metadata: {name: web-2, labels: {app: web}}, spec: {nodeName: cpu-a}}
  - {kind: Pod, metadata: {name: web-3, labels: {app: web}}, spec: {nodeName: cpu-b}}
  - {kind: Pod, metadata: {name: web-4, labels: {app: web}}, spec: {nodeName: cpu-b}}
  - {kind: Pod, metadata: {name: web-5, labels: {app: web}}, spec: {nodeName: cpu-c}}

  # Pending.
  - kind: Pod
    metadata:
      name: gpu-pod
      namespace: default
      uid: 00000000-0000-0000-0000-000000000001
      annotations: {training.example.com/min-gpu-memory-mib: "16384"}
    spec:
      containers: [{name: main, resources: {limits: {nvidia.com/gpu: "1"}}}]
  - kind: Pod
    metadata:
      name: finetune
      namespace: default
      uid: uid-finetune
      annotations: {kube-extender.io/min-gpu-memory: 40Gi}
    spec:
      priority: 100
      containers: [{name: main, resources: {limits: {cpu: "8", nvidia.com/gpu: "1"}}}]
  - kind: Pod
    metadata: {name: web-6, namespace: default, uid: uid-web-6, labels: {app: web}}
    spec:
      containers: [{name: main, resources: {requests: {cpu: "2"}}}]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
  - kind: Pod
    metadata:
      name: urgent
      namespace: default
      uid: uid-urgent
      annotations: {kube-extender.io/gpu-models: H100}
    spec:
      priority: 1000
      containers: [{name: main, resources: {limits: {nvidia.com/gpu: "7"}}}]
