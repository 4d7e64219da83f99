"""Starts kube-extender as a copy of a process that has imported it, which saves two seconds each time.

The copy has its own arguments, environment and log, and takes signals as usual. Tests of how the program
starts or ends, and benchmarks, use `Process`.
"""

import multiprocessing
import os
import subprocess
import sys

from tests.harness.process import Process

_CONTEXT = multiprocessing.get_context("forkserver")
# Each copy imports the parent's main script again, which is pytest's.
_CONTEXT.set_forkserver_preload(["extender.cli.app", "extender.cli.serve", __name__, "pytest"])


class ForkedProcess(Process):
    """For a command that begins with `python -m extender`."""

    def _spawn(self):
        assert self.command[1:3] == ["-m", "extender"], self.command
        self.log.touch()
        return _Child(self.command[3:], self.log, self._env)


class _Child:
    """As much of `subprocess.Popen` as `Process` uses."""

    def __init__(self, arguments, log, env):
        self._process = _CONTEXT.Process(target=_run, args=(arguments, log, env), daemon=True)
        self._process.start()
        self.pid = self._process.pid
        self.kill = self._process.kill

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("kube-extender", timeout)


def _run(arguments, log, env):
    from extender.cli.app import main

    with log.open("ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = arguments
    main()
