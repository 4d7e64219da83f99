apiVersion: kube-extender.io/v1
kind: Policy
plugins: [team-nodes, cheap-nodes]
