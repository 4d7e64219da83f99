"""Calls to the API server, and their snapshot-file twin."""
