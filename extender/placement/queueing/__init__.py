"""Waiting jobs: their order, the room that is held for them, and what to tell people about them."""
