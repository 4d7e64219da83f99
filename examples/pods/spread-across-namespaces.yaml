# Apply this in each tenant's namespace: no two copies share a node, whichever namespace they are in.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spread-across-namespaces
spec:
  replicas: 2
  selector:
    matchLabels: {app: spread-across-namespaces}
  template:
    metadata:
      labels: {app: spread-across-namespaces}
      annotations:
        kube-extender.io/spread: |
          topologyKey: kubernetes.io/hostname
          maxPerDomain: 1
          labelSelector:
            matchLabels: {app: spread-across-namespaces}
          namespaceSelector: {}
    spec:
      schedulerName: kube-extender
      containers:
        - name: main
          image: nginx:1.27
          resources:
            requests: {cpu: 100m, memory: 64Mi}
