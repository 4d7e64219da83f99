"""Scores that rank the nodes which pass the rules."""
