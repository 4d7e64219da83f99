"""Whether a kubeconfig comes before the pod's service account. Setting it loads no client."""

from contextvars import ContextVar

# Set by `kubectl extender`, which must reach the same cluster as the kubectl that started it.
kubectl_order: ContextVar[bool] = ContextVar("kubectl_order", default=False)
