"""What tests and benchmarks share: object builders, drivers and stand-ins. Nothing here imports pytest."""
