"""Runs several simulations, at once if there are cores for it, and reports their progress."""

import multiprocessing
import signal
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

_Result = TypeVar("_Result")
Report: TypeAlias = Callable[[float], None]  # is told how much is done, from 0 to 1
_REPORT_SECONDS = 0.2  # often enough for a smooth progress bar
_done: Any = None  # in a worker: how much of each run is done, in memory shared with the parent


def run_all(runs: Sequence[Callable[[Report], _Result]], processes: int, report: Report) -> list[_Result]:
    processes = min(processes, len(runs))
    return _in_parallel(runs, processes, report) if processes > 1 else _in_turn(runs, report)


def _in_turn(runs: Sequence[Callable[[Report], _Result]], report: Report) -> list[_Result]:
    def report_part(finished: int, done: float) -> None:
        report((finished + done) / len(runs))

    return [run(partial(report_part, finished)) for finished, run in enumerate(runs)]


def _in_parallel(
    runs: Sequence[Callable[[Report], _Result]], processes: int, report: Report
) -> list[_Result]:
    context = multiprocessing.get_context("spawn")  # the progress bar has a thread, which rules out fork
    done = context.RawArray("d", len(runs))
    others = set(multiprocessing.active_children())
    with context.Pool(processes, _start_worker, (done,)) as pool:
        workers = set(multiprocessing.active_children()) - others
        results = pool.starmap_async(_work, enumerate(runs), chunksize=1)
        while not results.ready():
            # A pool would wait for ever for the run of a worker that was killed.
            if not all(worker.is_alive() for worker in workers):
                raise RuntimeError("a worker process died; if memory ran out, lower --processes")
            report(sum(done) / len(runs))
            results.wait(_REPORT_SECONDS)
        return results.get()


def _start_worker(done: Any) -> None:
    global _done
    _done = done
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the workers


def _work(position: int, run: Callable[[Report], _Result]) -> _Result:
    return run(partial(_done.__setitem__, position))
