"""The objects from which controllers make pods."""
