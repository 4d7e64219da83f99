# A replica waits up to five minutes for room in the zone that is short, then takes any.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spread-relax-after
spec:
  replicas: 3
  selector:
    matchLabels: {app: spread-relax-after}
  template:
    metadata:
      labels: {app: spread-relax-after}
      annotations:
        kube-extender.io/spread: |
          topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          relaxAfter: 5m
    spec:
      schedulerName: kube-extender
      containers:
        - name: main
          image: nginx:1.27
          resources:
            requests: {cpu: 100m, memory: 64Mi}
