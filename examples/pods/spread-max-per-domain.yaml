# Never more than two replicas of one revision on a node.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spread-max-per-domain
spec:
  replicas: 6
  selector:
    matchLabels: {app: spread-max-per-domain}
  template:
    metadata:
      labels: {app: spread-max-per-domain}
      annotations:
        kube-extender.io/spread: |
          topologyKey: kubernetes.io/hostname
          maxPerDomain: 2
    spec:
      schedulerName: kube-extender
      containers:
        - name: main
          image: nginx:1.27
          resources:
            requests: {cpu: 100m, memory: 64Mi}
