"""A measure of work that does not depend on the machine or its load."""

import sys


def lines_run(work):
    """How many lines of Python the call runs."""
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(earlier)
    return count
