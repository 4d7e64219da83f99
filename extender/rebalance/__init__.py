"""The rebalancer: a pure planner for DeschedulerPolicies, and the mover that carries out its plans."""
