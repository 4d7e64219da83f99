"""Pods that do not exist yet: those of a manifest, and the replacements after a drain."""
