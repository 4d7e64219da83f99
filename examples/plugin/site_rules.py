"""One rule and one score for kube-extender."""

import numpy as np
from numpy.typing import ArrayLike

from extender.plugins import Nodes, Pod, Rule, Score

TEAM = "example.com/team"
PRICE = "example.com/hourly-price"


def belongs_to_another_team(pod: Pod, nodes: Nodes) -> ArrayLike:
    return [team not in (None, pod.labels.get(TEAM)) for team in nodes.label(TEAM)]


def cheapness(pod: Pod, nodes: Nodes) -> ArrayLike | None:
    """100 for the cheapest node, 50 at twice its price, 0 with no price."""
    prices = np.array([float(price or "inf") for price in nodes.label(PRICE)]).clip(min=0.001)
    return 100 * prices.min() / prices if np.isfinite(prices).any() else None


team_nodes = Rule("node(s) belong to another team", belongs_to_another_team)
cheap_nodes = Score(cheapness, weight=5)
