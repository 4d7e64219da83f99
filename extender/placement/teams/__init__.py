"""Caps, guarantees, borrowing and reclaim."""
