"""Whether a pod may start at all, asked before any node is looked at."""
