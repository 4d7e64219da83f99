"""What an operator generates before serving: certificates and kube-scheduler's configuration."""
