"""Commands, wiring and terminal output."""
