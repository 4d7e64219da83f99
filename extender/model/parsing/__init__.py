"""Reading files and objects: their formats, their limits, and what we keep of one that cannot be read."""
