"""How large an object may be. The API server allows 1.5 MiB of anything, and one loop serves every pod.

Each limit is far above what real objects have, and low enough that filtering for one takes milliseconds.
"""

from typing import NamedTuple

from extender.model.errors import InvalidInput


class OverLimit(InvalidInput):
    """The object is valid, but larger than we take."""


class Limit(NamedTuple):
    what: str
    most: int

    def check(self, count: int) -> None:
        if count > self.most:
            raise OverLimit(f"it has {count:,} {self.what}; the limit is {self.most:,}")


# Of every pod, running ones too: they are indexed, and preemption removes and restores them many times.
POD_LABELS = Limit("labels", 1_000)
RUNNING_RESOURCES = Limit("resource names", 5_000)
RUNNING_CLAIMS = Limit("volume claims", 5_000)
RESOURCE_CLAIMS = Limit("resource claims", 256)
HOST_PORTS = Limit("host ports", 10_000)
AFFINITY_TERMS = Limit("pod affinity and anti-affinity terms", 128)
POD_REQUIREMENTS = Limit("requirements in its selectors of pods and namespaces", 512)  # a budget's too

# Of a pod that we are asked to place. Each of these costs a pass over the nodes.
CONTAINERS = Limit("containers", 1_000)
GPU_CONTAINERS = Limit("containers with GPUs", 64)
RESOURCES = Limit("resource names", 256)
GPU_RESOURCES = Limit("GPU resource names", 8)
CLAIMS = Limit("volume claims", 256)
TOLERATIONS = Limit("tolerations", 256)
SPREAD_CONSTRAINTS = Limit("topologySpreadConstraints", 64)
NODE_REQUIREMENTS = Limit("requirements in its nodeSelector and node affinity", 1_000)
NODE_COMPARISONS = Limit("Gt and Lt requirements in its node affinity", 32)
SELECTOR_VALUES = Limit("values in its selectors", 50_000)
CARD_NAMES = Limit("card models and IDs in HAMi's annotations", 1_000)

NODE_LABELS = Limit("labels", 10_000)
NODE_RESOURCES = Limit("resource names", 256)
NODE_TAINTS = Limit("taints", 256)
NODE_IMAGES = Limit("image names", 20_000)

# The API server allows 128 devices in a slice, and 32 requests of 8 alternatives in a claim.
SLICE_DEVICES = Limit("devices", 1_024)
DEVICE_REQUESTS = Limit("requests and alternatives", 256)
DEVICE_SELECTORS = Limit("selectors", 256)
