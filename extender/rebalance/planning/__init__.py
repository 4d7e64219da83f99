"""Trying moves on a copy of the cluster until there is a plan. No I/O."""
