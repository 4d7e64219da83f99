"""What the arguments of several plugins have in common."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from extender.model.errors import excerpt
from extender.model.parsing.fields import LabelSelector, LabelValue
from extender.model.parsing.validation import Settings
from extender.model.pod.record import Pod
from extender.model.selectors import Selector, matches, selector_from_text

_LABEL_NAME = r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = re.compile(rf"([a-z0-9][a-z0-9.-]{{0,252}}/)?{_LABEL_NAME}", re.ASCII)
_LABEL_VALUE = re.compile(f"({_LABEL_NAME})?", re.ASCII)
_NAMESPACE = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")


def _is_a_selector(text: str) -> str:
    selector_from_text(text)
    return text


def _names_possible_labels(selector: LabelSelector) -> LabelSelector:
    """`NotIn ["a, b"]` would exclude no pod."""
    for requirement in selector.compiled():
        if not _LABEL_KEY.fullmatch(requirement.key):
            raise ValueError(f"{excerpt(requirement.key)} is not a label key")
        for value in sorted(requirement.values):
            if not _LABEL_VALUE.fullmatch(value):
                raise ValueError(f"{excerpt(value)} is not a label value")
    return selector


SelectorText = Annotated[str, AfterValidator(_is_a_selector)]
CheckedSelector = Annotated[LabelSelector, AfterValidator(_names_possible_labels)]


class PluginArgs(Settings):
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
    label_selector: CheckedSelector = LabelSelector()

    def covers(self, pod: Pod) -> bool:
        return self.namespaces.admits(pod.namespace) and matches(self._selector, pod.labels)

    @cached_property
    def _selector(self) -> Selector:
        return self.label_selector.compiled()


def stray_namespaces(args: PluginArgs) -> Iterator[str]:
    """Warnings, since the descheduler accepts `exclude: [kube-*]`, and then spares no pod."""
    stated = args.model_dump(by_alias=True, include={"namespaces", "evictable_namespaces"})
    for key, lists in stated.items():
        for side, names in lists.items():
            for name in sorted(name for name in names if not _NAMESPACE.fullmatch(name)):
                yield f"{key}.{side}: {excerpt(name)} is not a namespace's name, so it matches none"
