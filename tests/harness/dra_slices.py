"""ResourceSlices and DeviceClasses as the GPU vendors' DRA drivers publish them. See `dra_builders`."""

import re
import uuid

API_VERSION = "resource.k8s.io/v1"
NVIDIA, AMD, INTEL = "gpu.nvidia.com", "gpu.amd.com", "gpu.intel.com"  # each a driver and its class
MIG = "mig.nvidia.com"
COMPUTE_DOMAIN, CHANNEL = "compute-domain.nvidia.com", "compute-domain-default-channel.nvidia.com"
BUS_ID, PCIE_ROOT = "resource.kubernetes.io/pciBusID", "resource.kubernetes.io/pcieRoot"

# Of an 80 GB card. profile: (id, MiB, sevenths of the compute, memory slices, where it may start)
MIG_PROFILES = {
    "1g.10gb": (19, 9984, 1, 1, range(7)),
    "2g.20gb": (14, 20096, 2, 2, (0, 2, 4)),
    "3g.40gb": (9, 40448, 3, 4, (0, 4)),
    "4g.40gb": (5, 40448, 4, 4, (0,)),
    "7g.80gb": (0, 81152, 7, 8, (0,)),
}
_ARCHITECTURES = {"7.5": "Turing", "8.0": "Ampere", "8.6": "Ampere", "8.9": "Ada Lovelace", "9.0": "Hopper"}
_SELECTORS = {
    NVIDIA: f"device.driver == '{NVIDIA}' && device.attributes['{NVIDIA}'].type == 'gpu'",
    MIG: f"device.driver == '{NVIDIA}' && device.attributes['{NVIDIA}'].type == 'mig'",
    CHANNEL: f"device.driver == '{COMPUTE_DOMAIN}' && device.attributes['{COMPUTE_DOMAIN}'].type == 'channel'"
    f" && device.attributes['{COMPUTE_DOMAIN}'].id == 0",
    AMD: f"device.driver == '{AMD}'",
    INTEL: f"device.driver == '{INTEL}'",
}


# Classes.


def device_class(name=NVIDIA, *selectors, **spec):
    """A driver's class has that driver's selector, unless others are given."""
    expressions = selectors or ([_SELECTORS[name]] if name in _SELECTORS else [])
    return {
        "apiVersion": API_VERSION,
        "kind": "DeviceClass",
        "metadata": {"name": name},
        "spec": {"selectors": cel(*expressions), **spec},
    }


def device_classes():
    return [device_class(name) for name in _SELECTORS]


def cel(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


# Slices. Each passes the options that it does not know to `resource_slice`.


def resource_slice(node, driver, devices, *, pool=None, generation=1, slice_count=1, name=None, **spec):
    """The pool is named after the node. With no node, give `pool` and `allNodes` or `nodeSelector`."""
    pool = pool or node
    return {
        "apiVersion": API_VERSION,
        "kind": "ResourceSlice",
        "metadata": {"name": name or f"{pool}-{driver}-{generation}"},
        "spec": {
            "driver": driver,
            "pool": {"name": pool, "generation": generation, "resourceSliceCount": slice_count},
            **({"nodeName": node} if node else {}),
            "devices": list(devices),
            **spec,
        },
    }


def nvidia_slice(
    node,
    cards=8,
    product="NVIDIA H100 80GB HBM3",
    memory="81559Mi",
    capability="9.0.0",
    *,
    mig=None,
    per_root=4,
    driver_version="580.126.20",
    **options,
):
    """The devices gpu-0, gpu-1 and so on, with `per_root` cards on each PCIe root.

    `cards` may list their numbers. `mig={0: ["3g.40gb", "1g.10gb"]}` lists card 0's static MIG devices
    in its place: gpu-0-mig-3g40gb-9-0 and gpu-0-mig-1g10gb-19-4.
    """
    devices = []
    for index in range(cards) if isinstance(cards, int) else cards:
        facts = {
            "type": "gpu",
            "uuid": f"GPU-{stable_uuid(node, index)}",
            "productName": product,
            "brand": "Nvidia",
            "architecture": _ARCHITECTURES.get(capability.rpartition(".")[0], "Blackwell"),
            "addressingMode": "HMM",
            "cudaComputeCapability": {"version": capability},
            "driverVersion": {"version": driver_version},
            "cudaDriverVersion": {"version": "13.0.0"},
            **_on_bus(index, per_root),
        }
        card = device(f"gpu-{index}", facts, {"memory": memory})
        devices += _static_mig(card, mig[index]) if index in (mig or {}) else [card]
    return resource_slice(node, NVIDIA, devices, **options)


def dynamic_mig_slices(node, cards=1, profiles=tuple(MIG_PROFILES), *, generation=1, **options):
    """One slice for each card: the whole card and every partition that could be made of it.

    They overlap, which the card's counters express. Needs the gate DRAPartitionableDevices.
    """
    slices = []
    for index in range(cards):
        name = f"{node}-{NVIDIA}-{generation}-{index}"
        built = nvidia_slice(node, [index], name=name, generation=generation, slice_count=cards, **options)
        [card] = built["spec"]["devices"]
        counter_set = f"{card['name']}-counter-set"
        card["capacity"] = _values(_mig_capacity("7g.80gb"))
        card["consumesCounters"] = [{"counterSet": counter_set, "counters": _counters("7g.80gb", 0)}]
        built["spec"]["sharedCounters"] = [{"name": counter_set, "counters": _counters("7g.80gb", 0)}]
        for profile in profiles:
            for start in MIG_PROFILES[profile][4]:
                consumed = {"counterSet": counter_set, "counters": _counters(profile, start)}
                built["spec"]["devices"].append(
                    _partition(card, profile, start) | {"consumesCounters": [consumed]}
                )
        slices.append(built)
    return slices


def amd_slice(
    node, cards=8, product="AMD_Instinct_MI300X_OAM", memory="196592Mi", *, partitions=1, **options
):
    """The devices gpu-0-128, gpu-1-129 and so on. Each card is listed as 1, 2, 4 or 8 `partitions`."""
    mode = {1: "spx", 2: "dpx", 4: "qpx", 8: "cpx"}[partitions]
    if partitions > 1:
        memory = f"{int(memory.removesuffix('Mi')) // partitions}Mi"
    capacity = {"memory": memory, "computeUnits": 304 // partitions, "simdUnits": 1216 // partitions}
    devices = []
    for number in range(cards * partitions):
        index = number // partitions
        facts = {
            "type": "amdgpu" if partitions == 1 else "amdgpu-partition",
            "productName": product,
            "deviceID": "0x74a1",
            "driverVersion": {"version": "6.12.12"},
            "partitionProfile": f"{mode}_nps1",
            "numaNode": index // 4,
            **_on_bus(index, 4),
        }
        devices.append(device(f"gpu-{number}-{128 + number}", facts, capacity))
    return resource_slice(node, AMD, devices, **options)


def intel_slice(node, cards=2, model="Flex 170", memory="14248Mi", *, family="Data Center Flex", **options):
    """The devices are named by address and PCI id: 0000-10-00-0-0x56c0, 0000-11-00-0-0x56c0 and so on."""
    devices = []
    for index in range(cards):
        bus = _on_bus(index, 4)
        facts = {
            "type": "gpu",
            "model": model,
            "family": family,
            "driver": "i915",
            "sriov": True,
            "health": "Healthy",
            "pciId": "0x56c0",
            "pciAddress": bus[BUS_ID],
            **bus,
        }
        name = f"{re.sub('[:.]', '-', bus[BUS_ID])}-0x56c0"
        devices.append(device(name, facts, {"memory": memory, "millicores": "1k"}))
    return resource_slice(node, INTEL, devices, **options)


def channel_slice(node, **options):
    """channel-0 and daemon-0 of NVIDIA's compute domains, which are not GPUs."""
    devices = [device(f"{kind}-0", {"type": kind, "id": 0}) for kind in ("channel", "daemon")]
    return resource_slice(node, COMPUTE_DOMAIN, devices, **options)


def device(name, attributes=None, capacity=None):
    """An attribute is a string, an integer, a boolean or `{"version": "1.2.3"}`."""
    kinds = {str: "string", int: "int", bool: "bool"}
    typed = {key: v if isinstance(v, dict) else {kinds[type(v)]: v} for key, v in (attributes or {}).items()}
    return {"name": name, "attributes": typed, **({"capacity": _values(capacity)} if capacity else {})}


def stable_uuid(*parts):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(parts)))


# Changed copies of a slice. Each changes the named devices, or else all.


def shareable(raw, *names, shares=None, policy=None):
    """Several claims may use one device. Needs the gate DRAConsumableCapacity.

    As with NVIDIA's driver, a claim takes the memory that it asks for, or else all of it. With `shares`, it
    takes one of so many, and memory only if it asks. `policy` replaces the memory's `requestPolicy`.
    """

    def share(each):
        size = each["capacity"]["memory"]["value"]
        default, least = ("0", "0") if shares else (size, "1Mi")
        usual = {"default": default, "validRange": {"min": least, "max": size, "step": "1Mi"}}
        capacity = {"memory": {"value": size, "requestPolicy": usual if policy is None else policy}}
        if policy == {}:
            del capacity["memory"]["requestPolicy"]
        if shares:
            counted = {"default": "1", "validRange": {"min": "1", "max": str(shares), "step": "1"}}
            capacity["shares"] = {"value": str(shares), "requestPolicy": counted}
        return each | {"allowMultipleAllocations": True, "capacity": each["capacity"] | capacity}

    return _changed(raw, names, share)


def tainted(raw, *names, key="gpu.nvidia.com/xid", value="79", effect="NoSchedule"):
    """Needs the gate DRADeviceTaints."""
    taint = {"key": key, "value": value, "effect": effect}
    return _changed(raw, names, lambda each: each | {"taints": [*each.get("taints", ()), taint]})


def _changed(raw, names, change):
    devices = raw["spec"]["devices"]
    assert set(names) <= {each["name"] for each in devices}, f"no such device among {names}"
    changed = [change(each) if not names or each["name"] in names else each for each in devices]
    return raw | {"spec": raw["spec"] | {"devices": changed}}


def _on_bus(index, per_root):
    root = 0x10 * (1 + index // per_root)
    return {BUS_ID: f"0000:{root + index % per_root:02x}:00.0", PCIE_ROOT: f"pci0000:{root:02x}"}


def _static_mig(card, profiles):
    free = 0
    for profile in profiles:
        *_, size, starts = MIG_PROFILES[profile]
        start = min(position for position in starts if position >= free)
        free = start + size
        built = _partition(card, profile, start)
        built["attributes"]["uuid"] = {"string": f"MIG-{stable_uuid(card['attributes']['uuid'], start)}"}
        built["capacity"] |= _values({f"memorySlice{n}": 1 for n in range(start, start + size)})
        yield built


def _partition(card, profile, start):
    facts = card["attributes"] | {"type": "mig", "profile": profile}
    facts["parentUUID"] = facts.pop("uuid")
    name = f"{card['name']}-mig-{profile.replace('.', '')}-{MIG_PROFILES[profile][0]}-{start}"
    return device(name, facts, _mig_capacity(profile))


def _mig_capacity(profile):
    _, mebibytes, sevenths, *_ = MIG_PROFILES[profile]
    return {
        "memory": f"{mebibytes}Mi",
        "multiprocessors": {1: 16, 2: 32, 3: 60, 4: 64, 7: 132}[sevenths],
        **dict.fromkeys(("copyEngines", "decoders", "jpegEngines"), sevenths),
        "encoders": 0,
        "ofaEngines": sevenths // 7,
    }


def _counters(profile, start):
    amounts = {re.sub("([A-Z])", r"-\1", name).lower(): n for name, n in _mig_capacity(profile).items()}
    slices = range(start, start + MIG_PROFILES[profile][3])
    return _values(amounts | {f"memory-slice-{n}": 1 for n in slices})


def _values(amounts):
    return {name: {"value": str(amount)} for name, amount in amounts.items()}
