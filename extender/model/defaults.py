"""The defaults of flags. This imports nothing of ours, so that `--help` can show them at once."""

from pathlib import Path

HOST = "127.0.0.1"
PORT = 8443
OPS_PORT = 8080
# 5,000 nodes of 50 KiB each; a real one with its image list is about half that.
MAX_BODY_MIB = 256
WATCH_SECONDS = 30
BIND_SECONDS = 4.0

CA_DAYS = 3650  # a new CA means restarting kube-scheduler
LEAF_DAYS = 365  # as kubeadm's

# The recommended settings of kube-scheduler. docs/scheduler-config.md gives the cost of each.
DEFAULT_PROFILE = "kube-extender"
CLIENT_MOUNT = Path("/etc/extender-client")
LEASE_NAMESPACE = "kube-system"
WEIGHT = 100
PERCENTAGE_OF_NODES_TO_SCORE = 100
MIN_CANDIDATE_NODES_PERCENTAGE = 100
TIMEOUT_SECONDS = 5

SIMULATED_PLACERS = ("kube-extender", "fgd", "best-fit", "most-allocated", "stock")
SIMULATED_QUEUEINGS = ("kube-extender", "best-effort", "fifo", "easy")
SEEDS = 3  # so that one lucky order does not decide the ranking
LOAD = 90  # busy enough that pods wait, yet the queue still drains
