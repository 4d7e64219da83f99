"""Fitting a pod onto the devices of a node: shared cards, and the claims of DRA."""
