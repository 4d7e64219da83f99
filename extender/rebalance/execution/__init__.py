"""Carrying out a plan on the live cluster."""
