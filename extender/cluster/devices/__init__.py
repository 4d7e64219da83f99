"""The devices of Dynamic Resource Allocation: which each node has, who claims them, and what is left."""
