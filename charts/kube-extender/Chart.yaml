apiVersion: v2
name: kube-extender
description: A GPU-aware, topology-aware Kubernetes scheduler extender
type: application
version: 0.2.0
appVersion: "0.2.0"
# "-0" admits managed clusters, whose versions (v1.33.5-eks-113cf36) read as pre-releases.
kubeVersion: ">=1.30.0-0"
keywords: [scheduler, gpu, topology-spread]
