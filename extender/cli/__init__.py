"""Commands, wiring and terminal output."""

import os

# Before numpy loads. Our matrices are tiny, and a thread per core of the node would only burn the CPU limit.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
