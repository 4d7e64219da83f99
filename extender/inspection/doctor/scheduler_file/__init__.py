"""A KubeSchedulerConfiguration, read as strictly as kube-scheduler reads it."""
