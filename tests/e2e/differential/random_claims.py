"""Random pods with claims. Each is pinned to one node, and asks for about as much as that node has."""

from typing import NamedTuple

from tests.e2e.differential.dice import Dice
from tests.e2e.differential.random_devices import SHARING, TAINTS, DeviceNode, device_classes, device_node
from tests.e2e.differential.random_selectors import selector
from tests.harness import dra_builders as dra
from tests.harness.builders import GPU, container, pod, required_nodes

PODS_PER_NODE = 5
# kube-scheduler tries every order of the devices before it gives up, so a pod asks for few.
_MOST_DEVICES = 6
_MEMORY = ("1Gi", "5Gi", "7Gi", "10Gi", "10241Mi", "19Gi", "20Gi", "21Gi", "30Gi", "40Gi", "41Gi")


class Case(NamedTuple):
    node: DeviceNode
    pod: dict
    claims: list  # the claims and templates that only this pod uses


class ClaimCluster(NamedTuple):
    objects: list  # all but the cases' pods
    cases: list
    gates: tuple


def claim_cluster(seed, size, gates):
    dice = Dice(seed)
    nodes = [device_node(dice, f"node-{n}", gates) for n in range(size)]
    cases = [
        _PodWriter(dice, node, gates).case(f"{node.name}-pod-{n}", dice.choice(nodes))
        for node in nodes
        for n in range(PODS_PER_NODE)
    ]
    objects = [obj for node in nodes for obj in node.objects] + [obj for case in cases for obj in case.claims]
    return ClaimCluster([*device_classes(), *objects], cases, gates)


class _PodWriter:
    def __init__(self, dice, node, gates):
        self._dice, self._node, self._gates = dice, node, gates
        self._devices = list(node.devices())
        self._left = _MOST_DEVICES
        # With consumable capacity, 1.34 crashes if a request's nth device is in a slice of fewer devices.
        self._singly = gates == SHARING and any(len(spec["devices"]) == 1 for spec, *_ in self._devices)

    def case(self, name, other_node):
        dice, claims = self._dice, []
        pinned = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [self._node.name]}]}
        built = pod(name, affinity=required_nodes(pinned))
        plain = dice.chance(0.3 if self._node.has_plugin else 0.12 * bool(self._gates))
        if plain:
            self._ask_for_extended_resources(built["spec"])
            if self._gates and self._node.has_plugin:
                return Case(self._node, built, [])  # with DRAExtendedResource, 1.34 refuses any claim here
        holders = dice.choice([self._node, self._node, other_node]).holders
        shares = bool(holders) and dice.chance(0.12)
        if shares:
            built = dra.claiming(built, claim=dice.choice(holders))
        for number in range(dice.choice([0, 0, 1] if plain or shares else [1, 1, 1, 1, 2])):
            requests = [self._request(f"r{n}") for n in range(dice.choice([1, 1, 1, 2]))]
            make, way = dice.choice([(dra.claim, "claim"), (dra.claim_template, "template")])
            claims.append(make(f"{name}-{number}", *requests, constraints=self._constraints(requests)))
            for _ in range(2 if way == "template" and dice.chance(0.08) else 1):
                built = dra.claiming(built, **{way: claims[-1]})
        return Case(self._node, built, claims)

    def _ask_for_extended_resources(self, spec):
        dice = self._dice
        has_amd = any(class_name == dra.AMD for *_, class_name in self._devices)
        resource = "amd.com/gpu" if self._gates and has_amd and dice.chance(0.9) else GPU

        def asking(name):
            amounts = {resource: str(self._count(2))}
            return container(name) | {"resources": {"requests": amounts, "limits": amounts}}

        spec["containers"] = [asking(f"main-{n}") for n in range(dice.choice([1, 1, 2]))]
        if dice.chance(0.2):
            spec["initContainers"] = [asking("sidecar") | {"restartPolicy": "Always"}]

    def _count(self, most):
        count = (
            1
            if self._singly
            else self._dice.choice([1, self._dice.randint(1, max(1, min(most, self._left)))])
        )
        self._left -= count
        return count

    def _request(self, name):
        if self._dice.chance(0.18):
            # In any entry but the first, 1.34 takes all but one of `All` from the first entry's devices.
            entries = [
                self._exactly(f"s{n}", is_entry=True, may_take_all=not n)
                for n in range(self._dice.randint(2, 3))
            ]
            return dra.first_available(name, *entries)
        return self._exactly(name)

    def _exactly(self, name, is_entry=False, may_take_all=True):
        dice, fields = self._dice, {}
        spec, device, class_name = dice.choice(self._devices)
        alike = sum(each == class_name for *_, each in self._devices)
        count = (
            dra.ALL if may_take_all and not self._singly and dice.chance(0.12) else self._count(min(alike, 4))
        )
        selectors = [
            selector(dice, spec["driver"], device) for _ in range(dice.choice([0, 0, 0, 0, 1, 1, 1, 2]))
        ]
        if dice.chance(0.1 if is_entry else 0.02):
            class_name, selectors = (
                dice.choice([dra.NVIDIA, dra.MIG, dra.AMD, dra.INTEL, "no-such-class"]),
                [],
            )
        if not is_entry and dice.chance(0.08):
            fields["adminAccess"] = True
        if self._gates and dice.chance(0.7 if "taints" in device else 0.05):
            fields["tolerations"] = [self._toleration(key) for key in dice.some(list(TAINTS), 1, 2)]
        if self._gates == SHARING and dice.chance(0.7 if device.get("allowMultipleAllocations") else 0.05):
            fields["capacity"] = self._capacity(device)
        return dra.request(name, count, *selectors, of=class_name, **fields)

    def _toleration(self, key):
        dice = self._dice
        match = dice.choice(
            [
                {"operator": "Exists"},
                {"operator": "Exists", "key": key},
                {"operator": "Equal", "key": key, "value": TAINTS[key]},
                {"key": key, "value": dice.choice([TAINTS[key], "48"])},
            ]
        )
        return match | dice.part_of({"effect": dice.choice(["NoSchedule", "NoExecute"])}, 0.3)

    def _capacity(self, device):
        dice = self._dice
        memory, shares = {"memory": dice.choice(_MEMORY)}, {"shares": dice.randint(1, 3)}
        if dice.chance(0.5 if "shares" in device.get("capacity", ()) else 0.05):
            return shares | dice.part_of(memory)
        return {f"{dra.NVIDIA}/memory": "1Gi"} if dice.chance(0.03) else memory

    def _constraints(self, requests):
        dice, constraints = self._dice, []
        if any("sharedCounters" in spec for spec, *_ in self._devices):
            return []  # see `device_node`
        names = [each["name"] for each in requests]
        names += [f"{each['name']}/s1" for each in requests if "firstAvailable" in each]
        for _ in range(dice.choice([0, 0, 0, 0, 0, 1, 1, 2])):
            spec, device, _ = dice.choice(self._devices)
            key = dice.choice(
                [dra.PCIE_ROOT, dra.PCIE_ROOT, dra.BUS_ID, *dice.sample(list(device["attributes"]), 2)]
            )
            attribute = key if "/" in key else f"{spec['driver']}/{key}"
            kind = dra.matching
            if self._gates == SHARING and dice.chance(0.6):
                # 1.34 finds two values equal only if they are one device's, so the attribute must be unique.
                kind, attribute = dra.distinct, f"{dra.NVIDIA}/uuid"
            constraints.append(
                kind(attribute, *(dice.some(names, 1, len(names)) if dice.chance(0.3) else ()))
            )
        return constraints
