"""Random nodes with DRA devices, some of which other claims hold."""

from dataclasses import dataclass, field

from tests.e2e.differential.random_selectors import amount_of
from tests.harness import dra_builders as dra
from tests.harness.builders import GPU, node, pod
from tests.harness.control_plane import DRA_GATES

# The scheduler's gates. Consumable capacity has a set of its own, as it confines what else can be compared.
STABLE, SHARING = (), DRA_GATES
ALPHA = tuple(gate for gate in DRA_GATES if gate != "DRAConsumableCapacity")

NIC = "nic.example.com"  # a driver and its class
TAINTS = {"gpu.nvidia.com/xid": "79", "example.com/draining": ""}
_NVIDIA_CARDS = (
    ("NVIDIA H100 80GB HBM3", "81559Mi", "9.0.0"),
    ("NVIDIA A100-PCIE-40GB", "40Gi", "8.0.0"),
    ("NVIDIA L4", "23034Mi", "8.9.0"),
    ("Tesla T4", "15Gi", "7.5.0"),
)
_MIG_LAYOUTS = (["3g.40gb", "3g.40gb"], ["3g.40gb", "2g.20gb", "1g.10gb"], ["1g.10gb"] * 4, ["7g.80gb"])
_REQUEST_POLICIES = (
    None,  # the driver's own
    {},
    {"default": "10Gi", "validValues": ["5Gi", "10Gi", "20Gi"]},
    {"default": "8Gi", "validRange": {"min": "8Gi"}},
    {"default": "4Gi", "validRange": {"min": "4Gi", "max": "28Gi", "step": "4Gi"}},
    {"default": "9Gi", "validRange": {"min": "3Gi", "step": "6Gi"}},
)


@dataclass
class DeviceNode:
    name: str
    slices: list  # of each pool's newest generation
    has_plugin: bool  # a device plugin lists GPUs too
    holders: list = field(default_factory=list)  # allocated claims
    others: list = field(default_factory=list)  # the Node, outdated slices and running pods

    @property
    def objects(self):
        return [*self.others, *self.slices, *self.holders]

    def devices(self):
        """Each as (its slice's spec, the device, its class)."""
        for spec in (each["spec"] for each in self.slices):
            for device in spec["devices"]:
                kind = device["attributes"]["type"]["string"]
                if kind != "daemon":
                    yield spec, device, {"mig": dra.MIG, "channel": dra.CHANNEL}.get(kind, spec["driver"])


def device_classes():
    served = {dra.NVIDIA: GPU, dra.AMD: "amd.com/gpu"}
    vendors = [
        dra.device_class(name, **({"extendedResourceName": served[name]} if name in served else {}))
        for name in (dra.NVIDIA, dra.MIG, dra.CHANNEL, dra.AMD, dra.INTEL)
    ]
    return [*vendors, dra.device_class(NIC, f"device.driver == '{NIC}'")]


def device_node(dice, name, gates):
    usual = [_whole_cards, _whole_cards, _two_models, _static_mig, _amd, _intel]
    makers = {STABLE: usual, ALPHA: usual + [_partitions] * 4, SHARING: [_whole_cards, _amd] + [_shared] * 6}
    gpus = dice.choice(makers[gates])(dice, name)
    # 1.34 does not give back the counters of a partition that it refuses for a taint or a constraint.
    if gates and "sharedCounters" not in gpus[0]["spec"] and dice.chance(0.35):
        gpus = [_with_taints(dice, each) for each in gpus]
    plugin = {GPU: 2} if dice.chance(0.1) else {}
    built = DeviceNode(
        name, gpus + _accessories(dice, name), bool(plugin), others=[node(name, resources=plugin)]
    )
    if dice.chance(0.15):
        built.others.append(dra.nvidia_slice(name, 8, generation=0))
    if dice.chance(0.08):
        for each in gpus:
            each["spec"]["pool"]["resourceSliceCount"] += 1
    _occupy(dice, built)
    return built


def _whole_cards(dice, name):
    cards = dice.choice([1, 2, 4, 4, 6])
    return [dra.nvidia_slice(name, cards, *dice.choice(_NVIDIA_CARDS), per_root=dice.choice([1, 2, 4]))]


def _two_models(dice, name):
    return [
        dra.nvidia_slice(name, cards, *card, per_root=2, name=f"{name}-{cards[0]}", slice_count=2)
        for cards, card in zip(([0, 1, 2], [3, 4]), dice.sample(_NVIDIA_CARDS, 2), strict=True)
    ]


def _static_mig(dice, name):
    return [
        dra.nvidia_slice(name, 3, mig={card: dice.choice(_MIG_LAYOUTS) for card in dice.some([0, 1], 1, 2)})
    ]


def _amd(dice, name):
    cards, partitions = dice.choice([(2, 1), (6, 1), (3, 2), (1, 4)])
    return [dra.amd_slice(name, cards, partitions=partitions)]


def _intel(dice, name):
    return [dra.intel_slice(name, dice.randint(1, 4), *dice.choice([(), ("Max 1550", "128Gi")]))]


def _partitions(dice, name):
    profiles = dice.some(["2g.20gb", "3g.40gb", "4g.40gb", "7g.80gb"], 2, 3)
    return dra.dynamic_mig_slices(name, 2, profiles) if dice.chance(0.5) else dra.dynamic_mig_slices(name, 1)


def _shared(dice, name):
    """One slice for each card: 1.34 checks a request's nth device against the nth device of its slice."""
    cards, policy, shares = (
        dice.randint(1, 3),
        dice.choice(_REQUEST_POLICIES),
        dice.choice([None, None, 2, 4]),
    )
    slices = [
        dra.nvidia_slice(name, [n], *_NVIDIA_CARDS[1], per_root=2, name=f"{name}-{n}", slice_count=cards)
        for n in range(cards)
    ]
    return [
        dra.shareable(each, shares=shares, policy=policy) if dice.chance(0.9) else each for each in slices
    ]


def _with_taints(dice, raw):
    names = [device["name"] for device in raw["spec"]["devices"]]
    for key in dice.some(list(TAINTS), 1, 2):
        effect = dice.choice(["NoSchedule", "NoExecute"])
        raw = dra.tainted(raw, *dice.some(names, 1, len(names)), key=key, value=TAINTS[key], effect=effect)
    return raw


def _accessories(dice, name):
    """Devices that are not GPUs."""
    slices = [dra.channel_slice(name)] if dice.chance(0.2) else []
    if dice.chance(0.25):
        roots = dice.some(["pci0000:10", "pci0000:20", "pci0000:70"], 1, 2)
        nics = [dra.device(f"nic-{n}", {"type": "nic", dra.PCIE_ROOT: root}) for n, root in enumerate(roots)]
        slices.append(dra.resource_slice(name, NIC, nics))
    return slices


def _occupy(dice, built):
    """Allocate some devices as kube-scheduler could have: no counter or capacity is overdrawn."""
    devices, counted = list(built.devices()), set()
    for number, (_, device, class_name) in enumerate(dice.some(devices, 0, min(3, (len(devices) + 1) // 2))):
        counters = {
            (each["counterSet"], name)
            for each in device.get("consumesCounters", ())
            for name in each["counters"]
            if name.startswith("memory-slice")
        }
        if counters & counted:
            continue
        counted |= counters
        name, watching = f"{built.name}-held-{number}", dice.chance(0.2)
        claim = dra.claim(name, dra.request(of=class_name, **({"adminAccess": True} if watching else {})))
        users = [dra.claiming(pod(name, node=built.name), claim=name)] if dice.chance(0.3) else []
        built.others += users
        built.holders.append(
            dra.allocated(
                claim,
                built.name,
                device["name"],
                reserved_for=users,
                consumed=_share_of(dice, device),
            )
        )


def _share_of(dice, device):
    if not device.get("allowMultipleAllocations"):
        return None
    capacity = device["capacity"]
    memory = amount_of(capacity["memory"]["value"]) * dice.choice([1, 2, 3, 4]) // 4
    return {"memory": memory} | ({"shares": dice.randint(1, 2)} if "shares" in capacity else {})
