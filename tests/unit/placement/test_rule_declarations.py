"""What rules declare about themselves."""

import importlib
import pkgutil

from extender import placement
from extender.placement import plugin_host, rules
from extender.placement.rule import Rule
from extender.plugins import Rule as PluginRule
from tests.harness.builders import node, pod
from tests.harness.in_process.extender import InProcessExtender


def test_every_rule_that_applies_anywhere_is_listed():
    modules = (
        importlib.import_module(each.name)
        for each in pkgutil.walk_packages(placement.__path__, "extender.placement.")
    )
    declared = {
        each for module in modules for each in vars(module).values() if isinstance(each, Rule) and each.scope
    }

    assert declared == {*rules.BUILT_IN, *rules.RECHECKED, *rules.TOP}


def test_a_reason_that_sounds_unevaluated_is_still_a_refusal(monkeypatch):
    plugin = PluginRule("the licence was not evaluated: ask your team", lambda pod, nodes: [True])
    monkeypatch.setattr(plugin_host, "load_plugin", lambda name: plugin)
    extender = InProcessExtender(node("a"), policy={"plugins": ["licence"]})
    refusal = extender.service.engine.refusal_on(extender.service.read_pod(pod("new")), "a")

    assert (refusal.reason, refusal.unevaluated) == (plugin.reason, False)
