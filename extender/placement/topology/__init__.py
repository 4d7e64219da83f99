"""Rules and scores that depend on where other pods are: affinity, spread and `keep-together`."""
