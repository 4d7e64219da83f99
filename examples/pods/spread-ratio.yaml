# Seven replicas in ten on spot nodes. Use your provider's label and its values.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spread-ratio
spec:
  replicas: 10
  selector:
    matchLabels: {app: spread-ratio}
  template:
    metadata:
      labels: {app: spread-ratio}
      annotations:
        kube-extender.io/spread: |
          topologyKey: karpenter.sh/capacity-type
          ratio: {spot: 70, on-demand: 30}
    spec:
      schedulerName: kube-extender
      containers:
        - name: main
          image: nginx:1.27
          resources:
            requests: {cpu: 100m, memory: 64Mi}
