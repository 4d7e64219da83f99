"""Which pods to evict so that a more urgent one fits."""
