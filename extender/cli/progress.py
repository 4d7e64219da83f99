"""Shows on standard error how far a long read of a cluster has come."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from extender.cluster.state import Cluster

_QUIET_SECONDS = 1.0  # most reads are over by then
_REDRAW_SECONDS = 0.25
_LOG_SECONDS = 10.0  # where lines cannot be redrawn
_ERASE_LINE = "\r\x1b[K"


@contextmanager
def reading(cluster: Cluster) -> Iterator[None]:
    """On a thread, since parsing a large snapshot never yields to an event loop."""
    done, started, is_terminal = threading.Event(), time.monotonic(), sys.stderr.isatty()

    def report() -> None:
        pause, drawn = _QUIET_SECONDS if is_terminal else _LOG_SECONDS, False
        while not done.wait(pause):
            counts = f"{sum(1 for _ in cluster.nodes):,} nodes, {len(cluster.pods):,} pods"
            line = f"Reading the cluster: {counts}, {time.monotonic() - started:.0f} s"
            print(_ERASE_LINE + line if is_terminal else f"{line}\n", end="", file=sys.stderr, flush=True)
            pause, drawn = _REDRAW_SECONDS if is_terminal else _LOG_SECONDS, is_terminal
        if drawn:
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        done.set()
        reporter.join()
