"""Fitting a pod onto the shared cards of a node."""
