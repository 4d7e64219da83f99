"""The records that we store in node annotations, so that they survive a restart."""
