"""The state of every GPU, for `top`, the web view and the metrics."""
