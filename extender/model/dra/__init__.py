"""Dynamic Resource Allocation: devices, the claims on them, and whether a claim fits a node."""
