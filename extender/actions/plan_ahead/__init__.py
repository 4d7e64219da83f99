"""`--plan-ahead`: chooses nodes for the pods in kube-scheduler's queue, and nominates them."""
