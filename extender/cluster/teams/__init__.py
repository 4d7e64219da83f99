"""Which team each pod is in, and how many GPUs each team has."""
