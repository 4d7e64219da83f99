"""A GPU-aware, topology-aware Kubernetes scheduler extender."""

__version__ = "0.2.0"
