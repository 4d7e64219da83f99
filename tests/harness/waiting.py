"""Bounded waits."""

import time

DEFAULT_TIMEOUT = 45


def wait_until(condition, what, timeout=DEFAULT_TIMEOUT):
    """Return the first true value of `condition()`. `what` may be a callable, to describe the last state."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value
