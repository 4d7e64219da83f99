# For `kube-extender explain -f`. An "80GB" H100 reports a little less than 80Gi.
apiVersion: v1
kind: Pod
metadata:
  name: llm
  annotations:
    kube-extender.io/min-gpu-memory: 80Gi
spec:
  schedulerName: kube-extender
  containers:
    - name: main
      image: example.com/llm:1
      resources:
        limits: {nvidia.com/gpu: 2}
