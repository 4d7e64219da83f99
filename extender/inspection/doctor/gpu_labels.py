"""Whether GPU nodes say what cards they have."""

from extender.inspection.doctor.findings import Finding
from extender.model.dra.pod_claims import by_dra
from extender.model.gpu.card_labels import card_labels
from extender.model.pod.info import read_pod_info
from extender.model.policy import Policy
from extender.placement.cycle_state import CycleState
from extender.placement.devices.cards import cards_of, listed_by_plugin
from extender.placement.diagnostics import listed
from extender.placement.engine import Engine
from extender.placement.packing.gpu_room import gpu_resources, installed_gpus


def check_gpu_labels(engine: Engine) -> list[Finding]:
    nodes = engine.cluster.nodes
    state = CycleState(engine.cluster, engine.policy, read_pod_info({}, engine.policy), nodes.all_slots())
    slots, has_gpus, findings = state.slots, installed_gpus(state) > 0, []
    aliases = Policy().gpu.memory_labels
    for resource in gpu_resources(state):
        cards, keys = cards_of(state, resource), card_labels(resource, engine.policy.gpu)
        facts = (
            ("model", "gpu-models", keys.model, cards.where(lambda card: card and card.models, slots)),
            (
                "memory",
                "min-gpu-memory",
                [m.key for m in keys.memory],
                cards.where(lambda c: c and c.memory_mib, slots),
            ),
        )
        is_twice = (listed_by_plugin(state, resource) > 0) & (state.allocatable(by_dra(resource)) > 0)
        if names := [nodes.names[slot] for slot in slots[is_twice]]:
            text = f"{len(names)} node(s) have {resource} from both a device plugin and a DRA driver"
            mend = "run only one of them on a node, or a card may be counted and handed out twice"
            findings.append(Finding("warning", f"{text}: {listed(names)}", mend))
        for fact, annotation, labels, known in facts:
            if names := [nodes.names[slot] for slot in slots[(state.allocatable(resource) > 0) & ~known]]:
                text = f"{len(names)} node(s) with {resource} have no {fact} label"
                label = next(key for key in labels if key not in aliases)
                mend = f"run the vendor's feature discovery, or set {label}"
                findings.append(
                    Finding("fault", f"{text}, so pods with {annotation} avoid them: {listed(names)}", mend)
                )
    labelled = cards_of(state, None).where(lambda card: card and card.models, slots)
    if names := [nodes.names[slot] for slot in slots[labelled & ~has_gpus]]:
        text = f"{len(names)} node(s) have a GPU label but no allocatable GPU: {listed(names)}"
        findings.append(Finding("warning", text, "check the device plugin or the DRA driver there"))
    elif not has_gpus.any():
        findings.append(
            Finding(
                "warning",
                "no node has an allocatable GPU",
                "install the vendor's device plugin or DRA driver",
            )
        )
    return findings or [Finding("ok", f"all {has_gpus.sum()} GPU node(s) give their model and memory")]
