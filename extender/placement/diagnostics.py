"""The numbers behind a refusal, in words. Only `explain` asks for them; nothing here filters a node."""

from collections.abc import Callable, Iterable

import numpy as np

from extender.cluster.arrays import Ints, Mask
from extender.cluster.indexes.traits import Trait
from extender.model.gpu.card_labels import Card
from extender.model.nodes import Node
from extender.model.parsing.quantity import amount_text
from extender.model.pod.annotations import PREFIX
from extender.model.selectors import Requirement
from extender.model.taints import HARD_EFFECTS, untolerated
from extender.placement.cycle_state import CycleState
from extender.placement.devices.cards import free_by_plugin, listed_by_plugin
from extender.placement.rule import Miss

_MAX_LISTED = 6


def least(values: Ints, among: Mask) -> int:
    rows = np.flatnonzero(among)
    return int(rows[values[rows].argmin()])


def listed(words: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(words))
    more = len(distinct) - _MAX_LISTED
    return ", ".join(distinct[:_MAX_LISTED]) + (f" and {more} more" if more > 0 else "")


def too_small(state: CycleState, resource: str, amount: int, among: Mask) -> Miss:
    allocatable = listed_by_plugin(state, resource)
    row = least(-allocatable, among)
    asks = f"asks {amount_text(resource, amount)} {resource}"
    has = amount_text(resource, int(allocatable[row]))
    if not allocatable[row] and state.allocatable(resource)[row]:
        return Miss(row, f"{asks}; only DRA hands out the node's cards", "ask for them with a resource claim")
    if not allocatable[row]:
        return Miss(row, f"{asks}; the node has none", f"add a node that has {resource}")
    return Miss(row, f"{asks}; the node has {has} in all", f"ask for at most {has}, or add a larger node")


def too_full(state: CycleState, resource: str, amount: int, among: Mask) -> Miss:
    allocatable, free = listed_by_plugin(state, resource), free_by_plugin(state, resource)
    row = least(-free, among)
    amounts = amount, max(free[row], 0), allocatable[row], amount - free[row]
    asks, left, whole, short = (amount_text(resource, int(each)) for each in amounts)
    fix = f"free {short} {resource} there" + (f", or ask for at most {left}" if free[row] > 0 else "")
    return Miss(row, f"asks {asks} {resource}; {left} of {whole} free, short by {short}", fix)


def few_physical(state: CycleState, resource: str, wanted: int, installed: Ints, among: Mask) -> Miss:
    row = least(-installed, among)
    has = f"the node has {installed[row]}, though it lists {state.allocatable(resource)[row]} {resource}"
    fix = f"ask for at most {installed[row]}, or add a node with more cards"
    return Miss(row, f"asks for {wanted} cards; {has}", fix)


def cordoned(state: CycleState, among: Mask) -> Miss:
    row = int(among.argmax())
    return Miss(row, "the node is cordoned", f"kubectl uncordon {_node(state, row).name}")


def tainted(state: CycleState, count: Ints, among: Mask) -> Miss:
    row = least(count, among)
    taints = untolerated(_node(state, row).taints, state.pod_info.tolerations, HARD_EFFECTS)
    names = listed(f"{taint.key}{'=' * bool(taint.value)}{taint.value}:{taint.effect}" for taint in taints)
    return Miss(row, f"does not tolerate {names}", "add a toleration, or remove the taint")


def mismatched(state: CycleState, among: Mask) -> Miss:
    pod_info = state.pod_info

    def unmet(row: int) -> list[str]:
        node = _node(state, row)
        by_term = [
            _unmet(term.labels, node.labels.get) + _unmet(term.names, lambda _: node.name)
            for term in pod_info.required_terms or ()
        ]
        return _unmet(pod_info.node_selector, node.labels.get) + min(by_term, key=len, default=[])

    row = min(np.flatnonzero(among).tolist(), key=lambda row: len(unmet(row)))
    fact = "needs " + (listed(unmet(row)) or "a node affinity term that is not empty")
    return Miss(row, fact, "label the node, or change the pod's nodeSelector or affinity")


def unlabelled(key: str, among: Mask) -> Miss:
    return Miss(int(among.argmax()), f"the node has no label {key}", f"label it with {key}")


def port_taken(port: str, among: Mask) -> Miss:
    return Miss(int(among.argmax()), f"host port {port} is in use", "use another hostPort, or none")


def wrong_model(state: CycleState, cards: Trait[Card], among: Mask) -> Miss:
    found = [cards.values[code] for code in np.unique(cards.codes[state.slots[among]])]
    models = listed(model for card in found if card for model in card.models) or "no model label"
    wanted = " or ".join(state.pod_info.annotations.models)
    where = "it and the other refused nodes have" if len(found) > 1 else "found"
    fix = f"widen {PREFIX}gpu-models"
    if state.pod_info.need.is_evaluated and any(card and len(card.models) > 1 for card in found):
        fix = f"select the model in the claim, since it may get any of a node's cards, or {fix}"
    return Miss(int(among.argmax()), f"asks for {wanted}; {where} {models}", fix)


def small_card(state: CycleState, cards: Trait[Card], among: Mask) -> Miss:
    sizes = cards.numbers(lambda card: (card and card.memory_mib) or 0, state.slots)
    row, asks = least(-sizes, among), f"asks {state.pod_info.annotations.min_memory_mib} MiB"
    if not sizes[row]:
        return Miss(row, f"{asks}; no label gives the size of the cards", "label the node")
    fix = f"set {PREFIX}min-gpu-memory to {sizes[row]} or less"
    return Miss(row, f"{asks}; the largest card has {sizes[row]}", fix)


def old_card(state: CycleState, cards: Trait[Card], among: Mask) -> Miss:
    def capability(row: int) -> tuple[int, int]:
        card = cards.at(state.slots[row])
        return (card and card.capability) or (0, 0)

    row = max(np.flatnonzero(among).tolist(), key=capability)
    asks = "asks capability {}.{}".format(*state.pod_info.annotations.min_capability or (0, 0))
    major, minor = capability(row)
    if not (major or minor):
        return Miss(row, f"{asks}; no label gives that of the cards", "label the node")
    return Miss(row, f"{asks}; the newest card has {major}.{minor}", f"lower {PREFIX}min-compute-capability")


def skewed(state: CycleState, key: str, counts: Ints, fewest: int, max_skew: int, among: Mask) -> Miss:
    """`counts` is by the label's codes, as `count_by_domain` gives it."""
    label = state.cluster.nodes.label(key)
    domains = label.codes[state.slots]
    row = least(counts[domains], among)
    fact = f"{label.values[domains[row]]} has {counts[domains[row]]} against a minimum of {fewest}"
    fix = "make room in the emptiest domain, raise maxSkew, or use ScheduleAnyway"
    return Miss(row, f"{fact}, with maxSkew {max_skew} ({_by_domain(state, key, counts)})", fix)


def over_limit(state: CycleState, key: str, counts: Ints, excess: Ints, among: Mask) -> Miss:
    label = state.cluster.nodes.label(key)
    domains = label.codes[state.slots]
    code = domains[row := least(excess[domains], among)]
    fact = f"{label.values[code]} would have {excess[code]} too many ({_by_domain(state, key, counts)})"
    return Miss(row, fact, f"make room in another domain, or loosen {PREFIX}spread (see relaxAfter)")


def repelled(state: CycleState, key: str, nearby: Ints, among: Mask) -> Miss:
    row = least(nearby, among)
    fact = f"{nearby[row]} conflicting pod(s) in {key}={_node(state, row).labels.get(key)}"
    return Miss(row, fact, "add a node in another domain, or make the anti-affinity preferred")


def _by_domain(state: CycleState, key: str, counts: Ints) -> str:
    label = state.cluster.nodes.label(key)
    codes = set(label.codes[state.slots].tolist()) - {0}
    ordered = sorted((counts[code], label.values[code]) for code in codes)
    return "pods: " + listed(f"{domain}={count}" for count, domain in ordered)


def _node(state: CycleState, row: int) -> Node:
    return state.cluster.nodes.records[state.slots[row]] or Node("", {}, {})


def _unmet(requirements: Iterable[Requirement], value_of: Callable[[str], str | None]) -> list[str]:
    return [
        f"{each.key} {each.operator} {'|'.join(sorted(each.values))}".rstrip()
        + f" (the node has {'no such label' if value_of(each.key) is None else value_of(each.key)})"
        for each in requirements
        if not each.admits(value_of(each.key))
    ]
