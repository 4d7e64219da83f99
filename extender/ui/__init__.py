"""`kube-extender ui`: a read-only web view of a cluster, in a process of its own."""
