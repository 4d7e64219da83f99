"""The four verbs, TLS, probes and the metrics endpoint."""
