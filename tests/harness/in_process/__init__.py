"""Parts of kube-extender, run inside the test's own process. They need no control plane."""
