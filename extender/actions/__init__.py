"""Every change to the cluster, each with one owner."""
