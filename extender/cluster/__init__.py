"""Nodes as columns, pods as small records, and the indexes over them."""
