"""Long runs against the real control plane. `make bench` runs them all."""
