"""What the arguments of several plugins have in common."""

from functools import cached_property
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from extender.model.fields import LabelSelector, LabelValue
from extender.model.pods import Pod
from extender.model.selectors import Selector, matches, selector_from_text
from extender.model.validation import Settings


def _is_a_selector(text: str) -> str:
    selector_from_text(text)
    return text


SelectorText = Annotated[str, AfterValidator(_is_a_selector)]


class Arguments(Settings):
    # The format allows these two in any plugin's args.
    api_version: str = ""
    kind: str = ""


class Choice(Settings):
    include: frozenset[LabelValue] = frozenset()
    exclude: frozenset[LabelValue] = frozenset()

    @model_validator(mode="after")
    def _one_list(self) -> Self:
        if self.include and self.exclude:
            raise ValueError("give only one of include and exclude")
        return self

    def admits(self, *names: str) -> bool:
        return not self.include.isdisjoint(names) if self.include else self.exclude.isdisjoint(names)


class Scoped(Settings):
    namespaces: Choice = Choice()
    label_selector: LabelSelector = LabelSelector()

    def covers(self, pod: Pod) -> bool:
        return self.namespaces.admits(pod.namespace) and matches(self._selector, pod.labels)

    @cached_property
    def _selector(self) -> Selector:
        return self.label_selector.compiled()
