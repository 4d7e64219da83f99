"""Replays a workload through the placement code, with other policies beside it."""
