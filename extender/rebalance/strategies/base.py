"""A plugin is its arguments and what it does with them."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, Literal, TypeAlias

from extender.cluster.arrays import Mask
from extender.rebalance.planning.turn import Turn
from extender.rebalance.policy.arguments import PluginArgs
from extender.rebalance.state.residents import Resident

Welcome: TypeAlias = Callable[[Resident], Mask | None]


class Strategy(PluginArgs):
    point: ClassVar[Literal["deschedule", "balance"]] = "deschedule"

    @abstractmethod
    def run(self, turn: Turn) -> None: ...

    def welcome(self, turn: Turn) -> Welcome | None:
        """The nodes where another plugin may put a pod without this one wanting to undo the move."""
        return None

    def warnings(self) -> list[str]:
        return []
