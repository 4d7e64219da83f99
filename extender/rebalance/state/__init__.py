"""What the rebalancer knows of the cluster beyond what placement does."""
