"""The rebalancer's policy, as a document and as the product reads it."""

import json
import tempfile
from pathlib import Path

from extender.rebalance.policy.loading import PLUGINS, read_rebalance_policy


def profile(plugins):
    """Each plugin with its args, enabled at the extension point where it belongs."""
    points = {}
    for name in plugins:
        if point := getattr(PLUGINS[name], "point", None):
            points.setdefault(point, {"enabled": []})["enabled"].append(name)
    entries = [{"name": name, "args": args} for name, args in plugins.items()]
    return {"name": "test", "pluginConfig": entries, "plugins": points}


def policy_document(plugins=None, **top_level):
    """`plugins` maps names to args, in the order in which they run."""
    profiles = [profile(plugins)] if plugins else []
    return {
        "apiVersion": "descheduler/v1alpha2",
        "kind": "DeschedulerPolicy",
        "profiles": profiles,
    } | top_level


def load_policy(content):
    """Reads a policy file, which is given as bytes, text or a document."""
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "policy.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_rebalance_policy(path)


def policy_of(plugins=None, evictor=None, **top_level):
    """A policy that is ready for the planner. `evictor` has the args of DefaultEvictor."""
    if evictor is not None:
        plugins = plugins | {"DefaultEvictor": evictor}
    return load_policy(policy_document(plugins, **top_level))
