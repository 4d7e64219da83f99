"""Child processes that log to a file and are ended by their own id."""

import atexit
import contextlib
import itertools
import os
import signal
import socket
import subprocess

from tests.harness.waiting import wait_until

LOOPBACK = "127.0.0.1"

# Below the range from which the kernel gives ports to clients, which could take one during a restart.
# Each parallel test worker has a block of its own, and each run starts somewhere else in it.
_BLOCK = 2500
_FIRST_PORT = 10_500 + _BLOCK * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 8)
_offsets = itertools.count(os.getpid() * 97)


def free_port():
    for _ in range(_BLOCK):
        port = _FIRST_PORT + next(_offsets) % _BLOCK
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((LOOPBACK, port))
            return port
    raise RuntimeError("no free port")


def clean_environment():
    """The environment without anything that could lead a child to a cluster other than ours."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("KUBE", "HELM_KUBE", "ETCD")) and not name.lower().endswith("_proxy")
    }
    return kept | {"KUBECONFIG": os.devnull}


class Process:
    """One command that can be started again after it has ended. Its output is appended to `log`."""

    def __init__(self, command, log, env=None):
        self.command = [str(word) for word in command]
        self.log = log
        self._env = clean_environment() | (env or {})
        self._child = None

    @property
    def pid(self):
        return self._child.pid

    @property
    def running(self):
        return self._child is not None and self._child.poll() is None

    def start(self):
        assert not self.running, f"{self.log.stem} is already running"
        self._child = self._spawn()
        atexit.register(self.kill)
        return self

    def _spawn(self):
        with self.log.open("ab") as output:
            return subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=self._env
            )

    def wait_until(self, condition, what):
        """Like `waiting.wait_until`, but gives up at once, with the log, if the process ends."""

        def holds():
            if not self.running:
                raise RuntimeError(f"{self.log.stem} exited with {self._child.returncode}:\n{tail(self.log)}")
            return condition()

        return wait_until(holds, what)

    def signal(self, number):
        self._child.send_signal(number)

    def stop(self, timeout=15):
        """Ask the process to end, and return its exit code."""
        if self.running:
            self.signal(signal.SIGTERM)
            try:
                self._child.wait(timeout)
            except subprocess.TimeoutExpired:
                self.kill()
        return self._child and self._child.returncode

    def kill(self):
        atexit.unregister(self.kill)
        if self.running:
            self._child.kill()
            self._child.wait()


def tail(log, lines=30):
    return "\n".join(line[:400] for line in log.read_text(errors="replace").splitlines()[-lines:])


class Failed(Exception):
    pass


def run(*command, env=None, timeout=200, **options):
    """Return what the command printed."""
    words = [str(word) for word in command]
    environment = clean_environment() | (env or {})
    done = subprocess.run(
        words, env=environment, capture_output=True, text=True, timeout=timeout, check=False, **options
    )
    if done.returncode:
        raise Failed(
            f"{words[0]} exited with {done.returncode}:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
        )
    return done.stdout
