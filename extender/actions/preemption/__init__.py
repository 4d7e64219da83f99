"""Evicting pods so that a more urgent one can start."""
