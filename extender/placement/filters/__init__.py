"""Rules that refuse a node for what it is or has left."""
