"""Runs a tool in this process, on a cluster that the test gives."""

import json

from typer.testing import CliRunner

from extender.cli.app import app


def invoke(*words):
    assert {"--snapshot", "--kubeconfig"} & set(words), "never use an ambient cluster"
    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)


def answer(*words):
    return json.loads(invoke(*words, "--json").stdout)


def annotations(**values):
    return {f"kube-extender.io/{key.replace('_', '-')}": value for key, value in values.items()}


def sharing(node, cards=2):
    """The node as HAMi's plugin registers it, with cards of 16000 MiB."""
    card = {"count": 10, "devmem": 16000, "devcore": 100, "type": "NVIDIA-T4", "health": True}
    register = [card | {"id": f"GPU-{index}", "index": index} for index in range(cards)]
    node["metadata"]["annotations"] = {"hami.io/node-nvidia-register": json.dumps(register)}
    return node


def with_share(pod, memory, card=None):
    for side in pod["spec"]["containers"][0]["resources"].values():
        side |= {"nvidia.com/gpu": "1", "nvidia.com/gpumem": str(memory)}
    if card is not None:
        pod["metadata"]["annotations"]["hami.io/vgpu-devices-allocated"] = f"GPU-{card},NVIDIA,{memory},0:;"
    return pod


def said(report, status):
    """The text of every finding of `doctor` with that status."""
    findings = [each for check in report["checks"].values() for each in check]
    assert all(each["mend"] for each in findings if each["status"] != "ok")
    return "\n".join(each["text"] for each in findings if each["status"] == status)
