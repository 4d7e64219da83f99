"""The whole scheduling cycle, for when there is no kube-scheduler."""
