"""Lookups and running totals, so that no request walks all pods."""
