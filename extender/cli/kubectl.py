"""`kubectl extender`: the commands that an operator runs by hand."""

import os
from pathlib import Path

from extender.cli.app import TOOLS, program, run
from extender.kube.kubectl_order import kubectl_order

app = program(*TOOLS, summary="kube-extender's operator tools.")


def main() -> None:
    usual = Path.home() / ".kube" / "config"
    if not os.environ.get("KUBECONFIG") and usual.exists():
        os.environ["KUBECONFIG"] = str(usual)
    kubectl_order.set(True)
    run(app, "kubectl extender")
