"""Kubernetes objects, annotations and the policy, read into plain values."""
