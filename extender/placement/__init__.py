"""Rules, scores and victim choice. No I/O."""
