"""What the operator tools find out. They only read, and every verdict is the engine's."""
