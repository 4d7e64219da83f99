"""The rebalancer at work, with the real schedulers and controllers."""
