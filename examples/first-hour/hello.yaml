# One GPU pod that names the scheduler itself.
apiVersion: v1
kind: Pod
metadata:
  name: hello
spec:
  schedulerName: kube-extender
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources:
        limits:
          nvidia.com/gpu: 1
