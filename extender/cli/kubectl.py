"""`kubectl extender`: the commands that an operator runs by hand."""

import contextlib
import os
import shlex
import sys

from extender.cli.app import TOOLS, program, run
from extender.kube.kubectl_order import kubectl_order

app = program(*TOOLS, summary="kube-extender's operator tools.")


def main() -> None:
    kubectl_order.set(True)
    run(app, "kubectl extender")


def complete() -> None:
    """kubectl runs `kubectl_complete-extender` with the words so far, of which the last is unfinished."""
    words = ["extender", *(sys.argv[1:] or [""])]
    os.environ.update(COMP_WORDS=shlex.join(words), COMP_CWORD=str(len(words) - 1), COMPLETE="complete_bash")
    with contextlib.suppress(SystemExit):
        program(*TOOLS, summary="", completes=True)(prog_name="extender", complete_var="COMPLETE")
    print(":0")  # tells the shell to offer file names if we have offered nothing
