"""Finds the pods of one job, host port or volume claim without walking all of them."""

from collections.abc import Collection
from typing import TypeAlias

from extender.model.pod.footprint import EVERY_ADDRESS, NO_FOOTPRINT, HostPort
from extender.model.pod.record import Pod

_Key: TypeAlias = tuple[str, str, str]


class PodIndex:
    def __init__(self) -> None:
        # Most claims have one user, and a set of one costs 216 bytes.
        self._pods: dict[_Key, set[Pod] | Pod] = {}

    def add(self, pod: Pod) -> None:
        for key in _keys_of(pod):
            found = self._pods.get(key)
            if found is None:
                self._pods[key] = pod
            elif isinstance(found, set):
                found.add(pod)
            else:
                self._pods[key] = {found, pod}

    def remove(self, pod: Pod) -> None:
        for key in _keys_of(pod):
            found = self._pods[key]
            if isinstance(found, set) and len(found) > 1:
                found.remove(pod)
            else:
                del self._pods[key]

    def in_job(self, namespace: str, job: str) -> Collection[Pod]:
        return self._at(("job", namespace, job))

    def using_claim(self, namespace: str, claim: str) -> Collection[Pod]:
        return self._at(("claim", namespace, claim))

    def clashing_with(self, wanted: HostPort) -> Collection[Pod]:
        """Two uses of a port clash if they name the same address, or either takes every address."""
        if wanted.address == EVERY_ADDRESS:
            return self._at(("port", wanted.port, ""))
        return [*self._at(("port", *wanted)), *self._at(("port", wanted.port, EVERY_ADDRESS))]

    def _at(self, key: _Key) -> Collection[Pod]:
        found = self._pods.get(key)
        return () if found is None else found if isinstance(found, set) else (found,)


def _keys_of(pod: Pod) -> list[_Key]:
    keys = [("job", *job)] if (job := pod.job) else []
    if pod.footprint is not NO_FOOTPRINT:
        keys += {("port", port, each) for port, address in pod.footprint.ports for each in (address, "")}
        keys += [("claim", pod.namespace, claim) for claim in pod.footprint.claims]
    return keys
